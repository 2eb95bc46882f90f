//! What the operator decides about environments and single repositories.

use std::{path::PathBuf, time::Duration};

use hopgate_launchers::{
    Limits,
    address::HostList,
    environment::{Check, Definition},
};
use hopgate_ledger::Repository;
use hopgate_tasks::rights;

/// What holds for all environments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EnvironmentSettings {
    /// What set-up may reach besides the registries.
    pub setup_hosts: HostList,
    /// Patterns of what `image` may name.
    pub images: Vec<String>,
    /// Whether `devcontainer.json` gives an environment where nothing else does.
    pub devcontainer: bool,
    /// What one set-up may take.
    pub setup_limits: Limits,
    /// How many bytes all snapshots may take. `None` is no limit.
    pub cache_size: Option<u64>,
    /// Folders of the host, such as toolchains, that set-up and turns in an environment may read.
    pub read_paths: Vec<PathBuf>,
    /// Paths that set-up must not see even if a mount covers them.
    pub hidden: Vec<PathBuf>,
    /// Whether a turn's view is copy-on-write where the kernel allows it. Otherwise it is a copy.
    pub copy_on_write: bool,
}

impl Default for EnvironmentSettings {
    fn default() -> Self {
        let mut setup_limits = Limits::default();
        (setup_limits.turn_timeout, setup_limits.idle_timeout) = (Some(Duration::from_mins(30)), None);
        Self {
            setup_hosts: HostList::default(),
            images: Vec::new(),
            devcontainer: false,
            setup_limits,
            cache_size: Some(20 << 30),
            read_paths: Vec::new(),
            hidden: Vec::new(),
            copy_on_write: true,
        }
    }
}

/// The operator's settings for some repositories. They override the repositories' own files.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RepoSettings {
    /// `owner/name`, a pattern such as `owner/*`, or the path of a local repository.
    pub name: String,
    /// What its turns run in.
    pub environment: Option<Definition>,
    /// How it is tested.
    pub check: Option<Check>,
    /// How its pull requests are merged. `None` is the first way that the repository allows.
    pub merge_style: Option<hopgate_forge_mirror::MergeStyle>,
}

impl RepoSettings {
    /// A value from the repository's own entry, or else from the first pattern that matches and has it.
    pub(crate) fn find<T>(all: &[Self], repo: &Repository, value: impl Fn(&Self) -> Option<T>) -> Option<T> {
        let repo = repo.to_string();
        let (patterns, names): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|it| rights::matches_repo(&it.name, &repo))
            .partition(|it| it.name.contains('*'));
        names.into_iter().chain(patterns).find_map(value)
    }
}
