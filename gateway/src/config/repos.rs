//! `[repos."OWNER/NAME"]`: the operator's settings for single repositories.

use super::forge::forge_problem;
use hopgate_dispatch::RepoSettings;
use hopgate_dispatch::Settings;
use hopgate_forge_mirror::ForgeName;
use hopgate_forge_mirror::MergeStyle;
use hopgate_launchers::environment::{Check, Definition};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::{Named, Resolver},
    source::ConfigError,
    values::{Spanned, Word},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RepoTable {
    /// Replaces `[environment]` of the repository's `.hopgate.toml`.
    environment: Option<Definition>,
    /// Replaces its `[check]`.
    check: Option<Check>,
    /// How its pull requests are merged. Default: a squash if the repository allows it, else another way that it
    /// does.
    #[schemars(with = "Option<Style>")]
    merge_style: Option<Word<Style>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MergeStyle")]
enum Style {
    Squash,
    Merge,
    Rebase,
}

impl Resolver<'_> {
    /// In the order of the file, which decides between patterns.
    pub(super) fn repos(
        &self,
        tables: Named<RepoTable>,
        settings: &Settings,
    ) -> Result<Vec<RepoSettings>, ConfigError> {
        let mut tables = Vec::from_iter(tables);
        tables.sort_by_key(|(name, _)| name.span().start);
        let mut all: Vec<RepoSettings> = Vec::new();
        for (name, table) in tables {
            let mut repo = RepoSettings::default();
            repo.name = self.repo_name(&name, settings)?;
            if all.iter().any(|other| other.name == repo.name) {
                return Err(self.error(&name, format!("`{}` has two tables; join them", repo.name)));
            }
            let checked =
                table.environment.iter().map(Definition::check).chain(table.check.iter().map(Check::check));
            checked.collect::<Result<(), _>>().map_err(|error| self.error(&name, error.to_string()))?;
            (repo.environment, repo.check) = (table.environment, table.check);
            repo.merge_style = table.merge_style.map(|style| match style.0 {
                Style::Squash => MergeStyle::Squash,
                Style::Merge => MergeStyle::Merge,
                Style::Rebase => MergeStyle::Rebase,
            });
            all.push(repo);
        }
        Ok(all)
    }

    pub(super) fn repo_name(
        &self,
        written: &Spanned<String>,
        settings: &Settings,
    ) -> Result<String, ConfigError> {
        let name = written.get_ref().trim().trim_end_matches('/');
        if name.starts_with(['/', '~', '.']) {
            return Ok(self.source.path(name).to_string_lossy().into_owned());
        }
        let name = name.to_lowercase();
        let is_part = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c))
        };
        if let Some(problem) = forge_problem(settings, &name) {
            return Err(self.error(written, problem));
        }
        let (forge, path) = ForgeName::split(&name);
        let may_nest = forge.as_str().contains('*')
            || settings.all_forges().any(|it| it.name == forge && it.has_subgroups());
        match path.split('/').count() {
            parts @ 2.. if (parts == 2 || may_nest) && path.split('/').all(is_part) => Ok(name.trim_end_matches(".git").into()),
            _ => Err(self.error(
                written,
                format!("`{name:.80}` is not a repository; write `owner/name`, `owner/*` or a local one's path, in quotes"),
            )),
        }
    }
}
