//! What the tables of the config share while they are turned into settings: errors, names, paths and secrets.

use std::{collections::BTreeMap, path::PathBuf};

use hopgate_dispatch::Policy;
use secrecy::SecretString;

use super::{
    source::{ConfigError, Source, suggestion},
    values::{Address, List, Name, Secret, Spanned},
};
use crate::text_file::read_text;

/// Tables by name, such as all of `[agents.NAME]`.
pub(super) type Named<T> = BTreeMap<Spanned<String>, T>;

/// Turns tables into settings, and keeps track of the secrets that it meets.
pub(super) struct Resolver<'a> {
    pub(super) source: &'a Source,
    pub(super) secrets: Vec<SecretString>,
    /// The files and folders that hold them.
    pub(super) hidden: Vec<PathBuf>,
    pub(super) cautions: Vec<String>,
}

impl Resolver<'_> {
    pub(super) fn error<T>(&self, at: &Spanned<T>, message: impl AsRef<str>) -> ConfigError {
        self.source.error(at.span(), message)
    }

    pub(super) fn secret(&mut self, secret: &Secret) -> Result<SecretString, ConfigError> {
        let value = secret.read(self.source)?;
        self.hidden.extend(secret.file().map(|path| self.source.path(path)));
        self.secrets.push(value.clone());
        Ok(value)
    }

    /// A private key, which has several lines.
    pub(super) fn pem(&mut self, secret: &Secret) -> Result<SecretString, ConfigError> {
        let text = secret.read_lines(self.source)?;
        self.hidden.extend(secret.file().map(|path| self.source.path(path)));
        // Line by line, as a text may quote it with other line ends. The first lines are alike in all keys.
        let lines = secrecy::ExposeSecret::expose_secret(&text).replace("\\n", "\n");
        self.secrets.extend(lines.lines().skip(2).filter(|line| line.len() > 40).map(Into::into));
        Ok(text)
    }

    pub(super) fn optional_secret(
        &mut self,
        secret: Option<Secret>,
    ) -> Result<Option<SecretString>, ConfigError> {
        secret.map(|secret| self.secret(&secret)).transpose()
    }

    /// Warns if a secret would travel to `address` in the clear.
    pub(super) fn sends_secret_to(&mut self, key: &str, address: &Address) {
        if address.is_exposed() {
            self.cautions
                .push(format!("`{key}` is plain HTTP, so secrets travel unencrypted to {}", address.base()));
        }
    }

    /// The tables in the order of the file, with their names checked and in lower case.
    pub(super) fn named<T>(&self, tables: Named<T>) -> Result<Vec<(Spanned<String>, T)>, ConfigError> {
        let mut tables = Vec::from_iter(tables);
        tables.sort_by_key(|(name, _)| name.span().start);
        let mut seen = std::collections::HashSet::new();
        for (name, _) in &mut tables {
            *name.get_mut() =
                Name::try_from(name.get_ref().clone()).map_err(|problem| self.error(name, problem))?.0;
            if !seen.insert(name.get_ref().clone()) {
                return Err(self.error(
                    name,
                    format!("`{name}` is named twice (letter case does not count); rename one"),
                ));
            }
        }
        Ok(tables)
    }

    pub(super) fn known(
        &self,
        what: &str,
        name: &Spanned<Name>,
        known: &[&str],
    ) -> Result<String, ConfigError> {
        let Name(word) = name.get_ref();
        if known.contains(&word.as_str()) {
            return Ok(word.clone());
        }
        Err(self.error(name, format!("unknown {what} `{word}`; {}", suggestion(word, known.iter().copied()))))
    }

    /// A bare name stays as it is, to be found on PATH.
    pub(super) fn program(&self, program: &str) -> PathBuf {
        if program.contains('/') { self.source.path(program) } else { program.into() }
    }

    pub(super) fn command(&self, List(mut words): List<String>) -> Vec<String> {
        if let Some(program) = words.first_mut() {
            *program = self.program(program).to_string_lossy().into_owned();
        }
        words
    }

    pub(super) fn policy(&self, written: &Spanned<PathBuf>) -> Result<Policy, ConfigError> {
        let path = self.source.path(written.get_ref());
        let rego = read_text(&path)
            .map_err(|error| self.error(written, format!("cannot read {}: {error}", path.display())))?;
        Policy::new(&path.file_name().unwrap_or_default().to_string_lossy(), &rego)
            .map_err(|error| self.error(written, error.to_string()))
    }
}
