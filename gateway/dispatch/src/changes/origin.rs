//! Where the review loop's branch goes: the forge's repository, or whatever a local checkout calls `origin`.

use std::path::Path;

use hopgate_launchers::workspace::{GitError, Remote, Upstream};
use hopgate_ledger::{RepoRef, Repository};
use hopgate_tasks::text;
use url::Url;

use super::service::Changes;

pub(crate) struct Origin {
    pub(crate) remote: Remote,
    pub(crate) host: Host,
    /// For people and the policy. It holds no password and no path of this machine.
    pub(crate) name: String,
}

/// Who keeps the pull requests.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// A repository of the configured forge.
    Forge(RepoRef),
    /// GitHub, where the name is `HOST/owner/name`.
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
        let (forge, enterprise) =
            (changes.mirror().map(|mirror| mirror.forge.url().clone()), std::env::var("GH_HOST").ok());
        let (host, name) = match recognize(&upstream.written, forge.as_ref(), enterprise.as_deref()) {
            (Host::Other, _) => recognize(&upstream.remote.url, forge.as_ref(), enterprise.as_deref()),
            known => known,
        };
        let remote = match &host {
            Host::Forge(repo) => present_remote(changes, repo).await?,
            Host::GitHub | Host::Other => upstream.remote,
        };
        Ok(Self { remote, host, name })
    }
}

/// The remote of a forge repository, under the name that it has now.
pub(super) async fn present_remote(changes: &Changes, repo: &RepoRef) -> Result<Remote, GitError> {
    forge_remote(changes, &changes.required_mirror()?.present_name(repo).await).await
}

/// The remote of a forge repository under this name, with the system account's token.
pub(super) async fn forge_remote(changes: &Changes, repo: &RepoRef) -> Result<Remote, GitError> {
    let client = changes.required_mirror()?.forge.system_account();
    let token = client.git_token(repo).await.map_err(|error| GitError::Unreachable(error.to_string()))?;
    Ok(Remote::new(client.git_url(repo), Some(token)))
}

/// The repository at an address on the configured forge.
pub(super) fn on_forge(changes: &Changes, address: &str) -> Option<RepoRef> {
    repo_at(address, changes.mirror()?.forge.url())
}

fn repo_at(address: &str, forge: &Url) -> Option<RepoRef> {
    match recognize(address, Some(forge), None).0 {
        Host::Forge(repo) => Some(repo),
        Host::GitHub | Host::Other => None,
    }
}

/// The repository on the forge at this address that a local one was cloned from.
pub(crate) async fn cloned_from(folder: &Path, forge: &Url) -> Option<RepoRef> {
    let upstream = Upstream::of(folder).await.ok()??;
    [upstream.written, upstream.remote.url].iter().find_map(|address| repo_at(address, forge))
}

fn recognize(address: &str, forge: Option<&Url>, enterprise: Option<&str>) -> (Host, String) {
    let url = match address.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Url::parse(address).ok(),
        // The short form of SSH, `git@host:owner/name`.
        Some((host, path)) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")).ok(),
        _ => None,
    };
    let Some((url, host)) = url.as_ref().and_then(|url| Some((url, host_of(url)?))) else {
        return (Host::Other, "a local folder".into());
    };
    let path = url.path().trim_matches('/').to_lowercase();
    let path = path.strip_suffix(".git").unwrap_or(&path);
    let is_repo = |path: &&str| path.split('/').count() == 2;
    let on_forge =
        forge.filter(|forge| host_of(forge).as_ref() == Some(&host)).and_then(|forge| match url.scheme() {
            "http" | "https" if url.port() != forge.port() => None,
            "http" | "https" => path.strip_prefix(&forge.path().trim_matches('/').to_lowercase()),
            _ => Some(path),
        });
    let host = if matches!(&*host, "ssh.github.com" | "www.github.com") { "github.com" } else { &host };
    let is_github = host == "github.com" || enterprise.is_some_and(|own| own.eq_ignore_ascii_case(host));
    match on_forge.map(|path| path.trim_start_matches('/')).filter(is_repo) {
        Some(repo) => (Host::Forge(RepoRef::stored(repo)), repo.into()),
        None if is_github && is_repo(&path) => (Host::GitHub, format!("{host}/{path}")),
        None => (Host::Other, text::line(&format!("{host}/{path}"), 200)),
    }
}

fn host_of(url: &Url) -> Option<String> {
    let host = url.host_str().filter(|host| !host.is_empty())?.to_lowercase();
    Some(if host == "localhost" { "127.0.0.1".into() } else { host })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_known_in_each_form_and_shown_without_its_password() {
        let forge = Url::parse("https://git.example/gitea/").unwrap();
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
                recognize(address, Some(&forge), Some("code.corp.example")),
                (host, name.into()),
                "{address}"
            );
        }
    }
}
