//! Finds the repository or the issue that a web or git address means on the configured forges.

use std::cmp::Reverse;

use hopgate_forge_mirror::{ItemKind, ItemRef, RepoRef};
use hopgate_tasks::rights;
use url::Url;

use crate::settings::ForgeSettings;

/// An address as people and git write it.
pub(crate) struct Address {
    url: Url,
    /// In lower case, and by its usual name.
    pub(crate) host: String,
    /// In lower case, with no `.git` and no `/` at either end.
    pub(crate) path: String,
}

impl Address {
    /// `None` for a folder of this machine.
    pub(crate) fn parse(address: &str) -> Option<Self> {
        let url = match address.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(address).ok()?,
            // The short form of SSH, `git@host:owner/name`.
            (host, path) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")).ok()?,
            _ => return None,
        };
        let path = url.path().trim_matches('/').to_lowercase();
        Some(Self { host: host_of(&url)?, path: path.strip_suffix(".git").unwrap_or(&path).into(), url })
    }

    /// Of several forges on one server it is that which watches the repository, or else the first.
    pub(crate) fn repo(&self, forges: &[&ForgeSettings]) -> Option<RepoRef> {
        let on = |forge: &&ForgeSettings| {
            let root = forge.url.path().trim_matches('/').to_lowercase();
            let path = match self.url.scheme() {
                _ if host_of(&forge.url)? != self.host => return None,
                "http" | "https" if self.url.port() != forge.url.port() => return None,
                "http" | "https" if !root.is_empty() => self.path.strip_prefix(&root)?.strip_prefix('/')?,
                _ => &self.path,
            };
            let repo = RepoRef::new(forge.name.clone(), path).ok()?;
            let is_watched = forge.watched().any(|watch| rights::matches(watch, repo.path()));
            (!repo.is_nested() || forge.has_subgroups()).then_some((Reverse(is_watched), path.len(), repo))
        };
        forges
            .iter()
            .filter_map(on)
            .min_by_key(|(watched, length, _)| (*watched, *length))
            .map(|found| found.2)
    }

    /// The issue or pull request whose page, or a page below that, this is.
    pub(crate) fn item(mut self, forges: &[&ForgeSettings]) -> Option<ItemRef> {
        let parts = Vec::from_iter(self.path.split('/'));
        let (at, kind, number) = parts.windows(2).enumerate().rev().find_map(|(at, pair)| match pair {
            ["issues" | "work_items", number] => Some((at, ItemKind::Issue, number.parse().ok()?)),
            ["pulls" | "pull" | "merge_requests", number] => Some((at, ItemKind::Pull, number.parse().ok()?)),
            _ => None,
        })?;
        let repo = parts.get(..at)?;
        self.path = repo.strip_suffix(&["-"]).unwrap_or(repo).join("/");
        Some(self.repo(forges)?.item(kind, number))
    }
}

fn host_of(url: &Url) -> Option<String> {
    Some(match &*url.host_str().filter(|host| !host.is_empty())?.to_lowercase() {
        "localhost" => "127.0.0.1".into(),
        "ssh.github.com" | "www.github.com" => "github.com".into(),
        host => host.into(),
    })
}

#[cfg(test)]
mod tests {
    use hopgate_forge_mirror::ForgeKind;

    use super::*;

    #[test]
    fn an_address_names_its_forge_and_its_kind() {
        let forge = |name: &str, url: &str, kind| {
            let mut forge =
                ForgeSettings::new(url.parse().unwrap(), "t".into(), "").named(name.parse().unwrap());
            forge.kind = kind;
            forge
        };
        let hub = forge("hub", "https://github.com", ForgeKind::GitHub);
        let lab = forge("lab", "https://code.example/lab/", ForgeKind::GitLab);
        let item =
            |address| Address::parse(address)?.item(&[&hub, &lab]).map(|it| (it.to_string(), it.is_pull()));
        for (address, name, is_pull) in [
            ("https://www.github.com/Acme/App/pull/7/files#r1", "hub:acme/app#7", true),
            ("https://code.example/lab/acme/team/app/-/issues/7#note_2", "lab:acme/team/app#7", false),
            ("https://code.example/lab/acme/app/-/merge_requests/7/diffs?x=1", "lab:acme/app#7", true),
        ] {
            assert_eq!(item(address), Some((name.into(), is_pull)));
        }
        for address in
            ["https://code.example/label/a/b/-/issues/7", "https://github.com/a/b/c/pull/7", "a/b#7"]
        {
            assert_eq!(item(address), None);
        }
    }
}
