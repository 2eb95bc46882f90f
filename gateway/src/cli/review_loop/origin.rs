//! Names a checkout by its origin, for a gateway that cannot or may not read the folder.

use std::path::Path;

use anyhow::bail;
use hopgate_launchers::workspace::Upstream;
use url::Url;

use crate::{
    cli::{connect::Target, follow::Metadata},
    terminal::inert,
};

/// The address of a checkout's origin on a server, without its user and password.
pub(super) struct Origin(Url);

impl Origin {
    pub(super) async fn of(checkout: Option<&str>) -> Option<Self> {
        let written =
            Upstream::of(Path::new(checkout.filter(|it| it.starts_with('/'))?)).await.ok()??.written;
        let mut url = match written.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(&written).ok()?,
            // The short form of SSH, `git@host:owner/name`.
            (host, path) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")).ok()?,
            _ => return None,
        };
        url.set_password(None).and_then(|()| url.set_username("")).ok()?;
        url.set_query(None);
        Some(Self(url))
    }

    fn path(&self) -> String {
        self.0.path().trim_matches('/').to_lowercase().trim_end_matches(".git").to_owned()
    }

    /// `owner/name` on the default forge, for a host that the gateway knows by another name. GitHub has no other.
    fn guessed_name(&self) -> Option<String> {
        let path = self.path();
        let mut parts = path.rsplit('/');
        let (name, owner) = (parts.next()?, parts.next()?);
        (!self.0.host_str()?.to_lowercase().ends_with("github.com")).then(|| format!("{owner}/{name}"))
    }

    /// Whether a task works on this repository, as far as its issue's address tells.
    pub(super) fn is_repo_of(&self, task: &Metadata) -> bool {
        let path = task.repo.rsplit(':').next().unwrap_or_default();
        let is_on_host =
            |url: Url| url.host_str().zip(self.0.host_str()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        format!("/{}", self.path()).ends_with(&format!("/{path}"))
            && Url::parse(&task.issue_url).ok().is_none_or(is_on_host)
    }

    /// Whether a task works on the repository that this one would be taken for.
    pub(super) fn may_be_repo_of(&self, task: &Metadata) -> bool {
        self.guessed_name().as_ref() == Some(&task.repo)
    }
}

/// Sends a loop's first message for `repo`, or for its origin if the gateway is elsewhere or refuses a folder.
pub(super) async fn send<T>(
    target: &Target,
    repo: Option<String>,
    send: impl AsyncFn(Option<String>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let Some(origin) = Origin::of(repo.as_deref()).await else { return send(repo).await };
    let says = |error: &anyhow::Error, words: &str| format!("{error:#}").contains(words);
    if target.is_on_this_machine() {
        match send(repo).await {
            Err(error) if says(&error, "may name a local repository") => {}
            sent => return sent,
        }
    }
    let (name, sent) = match (send(Some(origin.0.to_string())).await, origin.guessed_name()) {
        (Err(error), guess) if says(&error, "not a repository") => match guess {
            Some(name) => (name.clone(), send(Some(name)).await?),
            None => bail!(
                "the origin, {}, is on none of this gateway's forges, and it cannot use your folder; add that forge to \
                 its config, or run the loop on a gateway of your own",
                inert(origin.0.as_str())
            ),
        },
        (sent, _) => (origin.path(), sent?),
    };
    eprintln!(
        "· the loop works on {} as the forge has it, without commits that you have not pushed",
        inert(&name)
    );
    Ok(sent)
}
