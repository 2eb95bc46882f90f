//! Where the review loop's branch goes: the forge's repository, or whatever a local checkout calls `origin`.

use std::path::Path;
use url::Url;

use hopgate_launchers::workspace::{GitError, Remote, Upstream};
use hopgate_ledger::{RepoRef, Repository};
use hopgate_tasks::text;

use super::{git_token::remote_of, service::Changes};
use crate::{
    forge::{Address, Forges},
    mirror::Mirror,
    settings::ForgeSettings,
};

pub(crate) struct Origin {
    pub(crate) remote: Remote,
    pub(crate) host: Host,
    /// For people and the policy. It holds no password and no path of this machine.
    pub(crate) name: String,
}

/// Who keeps the pull requests.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// A repository of a configured forge.
    Forge(RepoRef),
    /// A GitHub that the config does not name, where the name is `HOST/owner/name`.
    GitHub,
    Other,
}

impl Origin {
    pub(crate) async fn of(changes: &Changes, repo: &Repository) -> Result<Self, GitError> {
        let folder = match repo {
            Repository::Local(folder) => folder,
            Repository::Forge(repo) => {
                let remote = present_remote(changes, repo).await?;
                return Ok(Self { remote, host: Host::Forge(repo.clone()), name: repo.to_string() });
            }
        };
        let missing =
            || GitError::Unreachable("it has no remote named `origin` (see `git remote add`)".into());
        let upstream = Upstream::of(folder).await?.ok_or_else(missing)?;
        let (config, enterprise) = (changes.store.config(), enterprise());
        let enterprise = enterprise.as_ref().and_then(Url::host_str);
        let forges = config.forges.settings();
        let (host, name) = match recognize(&upstream.written, &forges, enterprise) {
            (Host::Other, _) => recognize(&upstream.remote.url, &forges, enterprise),
            known => known,
        };
        let remote = match &host {
            Host::Forge(repo) => present_remote(changes, repo).await?,
            Host::GitHub | Host::Other => upstream.remote,
        };
        Ok(Self { remote, host, name })
    }

    /// Its name, if it is on a configured forge.
    pub(crate) fn repo(&self) -> Option<&RepoRef> {
        if let Host::Forge(repo) = &self.host { Some(repo) } else { None }
    }

    pub(crate) fn mirror(&self, changes: &Changes) -> Option<Mirror> {
        changes.mirror_on(self.repo()?)
    }

    /// Its server and its name there, if that is a GitHub that the config does not name.
    pub(crate) fn on_github(&self) -> Option<(Url, RepoRef)> {
        let (host, path) = self.name.split_once('/').filter(|_| self.host == Host::GitHub)?;
        let own = enterprise().filter(|url| url.host_str() == Some(host));
        let mut url = own.or_else(|| Url::parse(&format!("https://{host}")).ok())?;
        // A token goes unencrypted only to this machine, as through a tunnel.
        if self.remote.url.starts_with("http://")
            && host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
        {
            url.set_scheme("http").ok()?;
        }
        Some((url, RepoRef::stored(path)))
    }
}

/// The Enterprise Server that `gh` would use.
fn enterprise() -> Option<Url> {
    let host = std::env::var("GH_HOST").ok()?;
    Url::parse(&format!("https://{}", host.trim().trim_start_matches("https://"))).ok()
}

/// The remote of a forge repository, under the name that it has now.
pub(super) async fn present_remote(changes: &Changes, repo: &RepoRef) -> Result<Remote, GitError> {
    let mirror = changes.required_mirror(repo)?;
    Ok(remote_of(&mirror, &mirror.present_name(repo).await))
}

/// The repository on a configured forge that a local one was cloned from.
pub(crate) async fn cloned_from(folder: &Path, forges: &Forges) -> Option<RepoRef> {
    let upstream = Upstream::of(folder).await.ok()??;
    [upstream.written, upstream.remote.url].iter().find_map(|address| forges.repo_at(address))
}

fn recognize(address: &str, forges: &[&ForgeSettings], enterprise: Option<&str>) -> (Host, String) {
    let Some(address) = Address::parse(address) else { return (Host::Other, "a local folder".into()) };
    let Address { host, path, .. } = &address;
    let is_github = host == "github.com" || enterprise.is_some_and(|own| own.eq_ignore_ascii_case(host));
    match address.repo(forges) {
        Some(repo) => (Host::Forge(repo.clone()), repo.to_string()),
        None if is_github && path.split('/').count() == 2 => (Host::GitHub, format!("{host}/{path}")),
        None => (Host::Other, text::line(&format!("{host}/{path}"), 200)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_known_in_each_form_and_shown_without_its_password() {
        let forge =
            ForgeSettings::new("https://git.example/gitea/".parse().unwrap(), "t".into(), "acme/audit");
        let widgets = || Host::Forge(RepoRef::stored("acme/widgets"));
        for (address, host, name) in [
            ("https://me:secret@Git.Example/gitea/Acme/Widgets.git/", widgets(), "acme/widgets"),
            ("git@git.example:acme/widgets.git", widgets(), "acme/widgets"),
            ("ssh://git@git.example:2222/acme/widgets", widgets(), "acme/widgets"),
            ("https://git.example:8443/gitea/acme/widgets", Host::Other, "git.example/gitea/acme/widgets"),
            ("git@github.com:acme/widgets.git", Host::GitHub, "github.com/acme/widgets"),
            ("ssh://git@ssh.github.com:443/acme/widgets", Host::GitHub, "github.com/acme/widgets"),
            ("https://code.corp.example/acme/widgets", Host::GitHub, "code.corp.example/acme/widgets"),
            ("https://me:secret@github.com.example/a/b", Host::Other, "github.com.example/a/b"),
            ("/srv/git/a:b.git", Host::Other, "a local folder"),
            ("file:///srv/git/widgets.git", Host::Other, "a local folder"),
        ] {
            assert_eq!(
                recognize(address, &[&forge], Some("code.corp.example")),
                (host, name.into()),
                "{address}"
            );
        }
    }
}
