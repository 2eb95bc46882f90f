//! `[registries.NAME]`.

use hopgate_launchers::{Credential, PackageTool, Registry, Sandbox};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::{Named, Resolver},
    source::ConfigError,
    values::{Address, List, Secret, Spanned, Word},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RegistryTable {
    /// Sandboxes may read below this address.
    url: Spanned<Address>,
    /// The proxy adds it, so no sandbox holds it. Default: none.
    token: Option<Secret>,
    /// With `password`, in place of `token`.
    username: Option<String>,
    password: Option<Secret>,
    /// Whose turns get it: `owner/name`, `owner/*` or a local path. Default: all.
    repos: Option<List<String>>,
    /// The tools that use it where a project names no other registry. Default: none.
    #[serde(default)]
    default_for: List<Word<PackageTool>>,
}

impl Resolver<'_> {
    pub(super) fn registries(
        &mut self,
        tables: Named<RegistryTable>,
        sandbox: Sandbox,
    ) -> Result<Vec<Registry>, ConfigError> {
        if sandbox == Sandbox::Off && !tables.is_empty() {
            self.cautions.push(
                "`[registries]` need the sandbox's proxy, so with `sandbox = \"off\"` they do nothing".into(),
            );
        }
        let mut registries = Vec::new();
        for (name, table) in self.named(tables)? {
            let address = table.url.get_ref();
            if address.0.query().or(address.0.fragment()).is_some() {
                // Not at the address, whose line would be shown: a query is where people put a token.
                return Err(self.error(&name, "a registry's `url` can have a path, but no query or fragment"));
            }
            let mut registry = Registry::new(name.get_ref(), address.0.clone());
            registry.credential = match (&table.token, table.username, &table.password) {
                (None, None, None) => None,
                (Some(token), None, None) => Some(Credential::Token(self.secret(token)?)),
                (None, Some(username), Some(_)) if username.contains(':') => {
                    return Err(self.error(&name, "a registry's `username` cannot hold a `:`"));
                }
                (None, Some(username), Some(password)) => {
                    Some(Credential::Password { username, password: self.secret(password)? })
                }
                _ => {
                    let problem = "a registry takes either `token`, or both `username` and `password`; \
                                   a token that goes with a user's name is the `password`";
                    return Err(self.error(&name, problem));
                }
            };
            if let Some(credential) = &registry.credential {
                self.sends_secret_to(&format!("registries.{name}.url"), address);
                self.secrets.extend(credential.secrets());
            }
            registry.repos =
                table.repos.map(|repos| repos.0.iter().map(|repo| self.repo_pattern(repo)).collect());
            if let Some(bare) = registry.repos.iter().flatten().find(|repo| !repo.contains(['/', '*'])) {
                let problem =
                    format!("`{bare:.80}` in `repos` is no repository; write `owner/name` or `owner/*`");
                return Err(self.error(&name, problem));
            }
            registry.default_for = table.default_for.0.into_iter().map(|tool| tool.0).collect();
            registries.push(registry);
        }
        Ok(registries)
    }

    /// A thread knows a local repository by its absolute path.
    fn repo_pattern(&self, written: &str) -> String {
        match written.trim() {
            path if path.starts_with(['/', '~']) || path.starts_with("./") || path.starts_with("../") => {
                let path = self.source.path(path);
                path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()
            }
            name => name.to_owned(),
        }
    }
}
