//! The addresses of GitLab's API.
//!
//! Invariant: each name is one escaped segment, so it cannot lead to another route.

use std::fmt::Display;

use chrono::{DateTime, SecondsFormat, Utc};
use hopgate_refs::{ItemKind, ItemRef, RepoRef};
use url::Url;

use crate::{error::ForgeError, http};

/// An address below the API's root.
#[derive(Debug, Clone, Default)]
pub(super) struct Route {
    /// The path or id of the project that it is in.
    pub(super) project: Option<String>,
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
}

impl Route {
    pub(super) fn new(path: &'static str) -> Self {
        Self::default().path(path)
    }

    pub(super) fn project(path_or_id: impl Display) -> Self {
        Self { project: Some(path_or_id.to_string()), ..Self::default() }
    }

    pub(super) fn repo(repo: &RepoRef) -> Self {
        Self::project(repo.path())
    }

    /// A project's issues, or its merge requests.
    pub(super) fn items(repo: &RepoRef, kind: ItemKind) -> Self {
        Self::repo(repo).path(match kind {
            ItemKind::Issue => "issues",
            ItemKind::Pull => "merge_requests",
        })
    }

    pub(super) fn item(item: &ItemRef) -> Self {
        Self::items(&item.repo, item.kind).name(item.number)
    }

    /// Adds fixed words.
    pub(super) fn path(mut self, path: &'static str) -> Self {
        self.segments.extend(path.split('/').map(str::to_owned));
        self
    }

    /// Adds one segment, whatever it holds.
    pub(super) fn name(mut self, name: impl Display) -> Self {
        self.segments.push(name.to_string());
        self
    }

    pub(super) fn with(mut self, key: &'static str, value: impl Display) -> Self {
        self.query.push((key, value.to_string()));
        self
    }

    pub(super) fn with_time(self, key: &'static str, time: DateTime<Utc>) -> Self {
        self.with(key, time.to_rfc3339_opts(SecondsFormat::Secs, true))
    }

    /// What is added while the pages are read comes last, so that nothing is skipped.
    pub(super) fn oldest_first(self) -> Self {
        self.with("order_by", "created_at").with("sort", "asc")
    }

    pub(super) fn url(&self, root: &Url) -> Result<Url, ForgeError> {
        let project = self.project.iter().flat_map(|project| ["projects", project.as_str()]);
        let segments = Vec::from_iter(project.chain(self.segments.iter().map(String::as_str)));
        // Nothing has such a name, and an address would lose it.
        if segments.iter().any(|name| matches!(*name, "" | "." | "..") || name.contains(char::is_control)) {
            return Err(ForgeError::NotFound);
        }
        let mut url = http::below(root, segments);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(self.query.iter().map(|(key, value)| (*key, value.as_str())));
        }
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place() {
        let root = "https://git.example/lab/api/v4".parse().unwrap();
        let branch = |name| Route::project("a/b/c").path("repository/branches").name(name).url(&root);
        assert_eq!(
            branch("../x?y").unwrap().as_str(),
            "https://git.example/lab/api/v4/projects/a%2Fb%2Fc/repository/branches/..%2Fx%3Fy"
        );
        for name in ["", "..", ".\t."] {
            assert!(matches!(branch(name), Err(ForgeError::NotFound)), "{name:?}");
        }
    }
}
