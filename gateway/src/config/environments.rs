//! `[environments]`.

use std::path::PathBuf;

use hopgate_dispatch::EnvironmentSettings;
use hopgate_launchers::{Limits, address::HostList, image};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::Resolver,
    source::ConfigError,
    values::{List, SizeLimit, Spanned, Time},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EnvironmentsTable {
    /// What set-up may reach besides the registries. Default: nothing.
    #[schemars(with = "Option<Vec<String>>")]
    setup_hosts: HostList,
    /// Patterns of what `image` may name. Default: none.
    #[schemars(with = "List<String>")]
    images: List<ImagePattern>,
    /// Whether `devcontainer.json` gives an environment where nothing else does. Default: `false`.
    devcontainer: bool,
    /// Default: `"30m"`.
    setup_timeout: Option<Time>,
    /// What all snapshots may take. `"0"` is no limit. Default: `"20GiB"`.
    cache_size: Option<SizeLimit>,
    /// Folders of the host, such as toolchains, for set-up and turns. Each one's `bin` is on PATH.
    read_paths: Vec<Spanned<PathBuf>>,
    /// `false` gives each seat a copy of the snapshot, even where the kernel has overlays. Default: `true`.
    copy_on_write: Option<bool>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct ImagePattern(String);

impl TryFrom<String> for ImagePattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        image::check_pattern(&pattern).map(|()| Self(pattern))
    }
}

impl Resolver<'_> {
    /// Call this when all secrets are known. Set-up has a turn's limits, but for its time.
    pub(super) fn environments(
        &self,
        table: EnvironmentsTable,
        turn: Limits,
    ) -> Result<EnvironmentSettings, ConfigError> {
        let mut settings = EnvironmentSettings::default();
        let time = table.setup_timeout.map_or(settings.setup_limits.turn_timeout, Time::limit);
        settings.setup_limits = turn;
        (settings.setup_limits.turn_timeout, settings.setup_limits.idle_timeout) = (time, None);
        settings.setup_hosts = table.setup_hosts;
        settings.images = table.images.0.into_iter().map(|pattern| pattern.0).collect();
        settings.devcontainer = table.devcontainer;
        settings.cache_size = table.cache_size.map_or(settings.cache_size, |size| size.0);
        settings.copy_on_write = table.copy_on_write.unwrap_or(settings.copy_on_write);
        settings.hidden.clone_from(&self.hidden);
        for written in &table.read_paths {
            let path = self.source.path(written.get_ref());
            if path.parent().is_none() {
                return Err(
                    self.error(written, "`read_paths` cannot hold `/`; name the folders that set-up needs")
                );
            }
            settings.read_paths.push(path);
        }
        Ok(settings)
    }
}
