//! `[git]`.

use hopgate_launchers::workspace::SigningKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{resolver::Resolver, source::ConfigError, values::Secret};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct GitTable {
    /// An OpenSSH private key with no passphrase, which signs every commit. Default: commits are not signed.
    signing_key: Option<Secret>,
}

impl Resolver<'_> {
    pub(super) fn signing_key(&mut self, table: GitTable) -> Result<Option<SigningKey>, ConfigError> {
        let Some(secret) = table.signing_key else { return Ok(None) };
        let text = self.pem(&secret)?;
        let unusable =
            |error| self.source.error(secret.span(), format!("`git.signing_key` cannot be used: {error}"));
        SigningKey::new(&text).map(Some).map_err(unusable)
    }
}
