//! Tells which keys a reload has changed.
//!
//! Invariant: only keys are told, and only digests of values are kept, as any value may be a secret.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml::{Table, Value};

use super::{resolved::Config, source::Source, start_only};
use crate::text_file::read_text;

/// A config's keys. A value stands for itself and the files that it names.
pub(crate) struct Outline(Keys);

type Keys = BTreeMap<String, Node>;

#[derive(PartialEq)]
enum Node {
    Table(Keys),
    Digest(Vec<u8>),
}

impl Outline {
    pub(super) fn of(source: &Source) -> Self {
        let mut table: Table = source.parse().unwrap_or_default();
        // A warning tells of these, since a reload does not change them.
        table.retain(|key, _| !start_only::KEYS.contains(&key));
        let policy = table.get("policy").and_then(Value::as_str).map(|path| source.path(path));
        let mut outline = Self(keys(source, &table));
        policy.iter().for_each(|path| outline.add_file("policy", path));
        outline
    }

    /// Has `key` stand for what a file holds.
    pub(crate) fn add_file(&mut self, key: &str, path: &Path) {
        self.0.insert(key.into(), Node::Digest(Sha256::digest(read_text(path).unwrap_or_default()).to_vec()));
    }

    /// With no config file, the agents are those whose CLIs are installed.
    pub(crate) fn add_agents(&mut self, config: &Config) {
        if config.file.is_none() {
            let agents = config.agents.iter().map(|agent| (agent.name.clone(), Node::Table(Keys::new())));
            self.0.insert("agents".into(), Node::Table(agents.collect()));
        }
    }
}

fn keys(source: &Source, table: &Table) -> Keys {
    let node = |value: &Value| match value.as_table() {
        Some(table) if file_in(value).is_none() => Node::Table(keys(source, table)),
        _ => Node::Digest(
            with_files(source, value, Sha256::new_with_prefix(value.to_string())).finalize().to_vec(),
        ),
    };
    table.iter().map(|(key, value)| (key.clone(), node(value))).collect()
}

/// The path in `{ file = "…" }`.
fn file_in(value: &Value) -> Option<&str> {
    value.as_table().filter(|table| table.len() == 1)?.get("file")?.as_str()
}

fn with_files(source: &Source, value: &Value, digest: Sha256) -> Sha256 {
    if let Some(path) = file_in(value) {
        return digest.chain_update(read_text(&source.path(path)).unwrap_or_default());
    }
    let inner =
        value.as_array().into_iter().flatten().chain(value.as_table().into_iter().flat_map(Table::values));
    inner.fold(digest, |digest, value| with_files(source, value, digest))
}

/// What a reload has done, by dotted keys such as `limits.hop_cap`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reloaded {
    pub(crate) added: Vec<String>,
    pub(crate) changed: Vec<String>,
    pub(crate) removed: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Reloaded {
    pub(crate) fn between(old: &Outline, new: &Outline, warnings: Vec<String>) -> Self {
        let mut reloaded = Self { warnings, ..Self::default() };
        reloaded.compare("", &old.0, &new.0);
        reloaded
    }

    fn compare(&mut self, table: &str, old: &Keys, new: &Keys) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
            let (name, none) = (format!("{table}{key}"), &Keys::new());
            let inner = format!("{name}.");
            match (old.get(key), new.get(key)) {
                (old, new) if old == new => {}
                (Some(Node::Table(old)), Some(Node::Table(new))) => self.compare(&inner, old, new),
                // The first agent or client is named like any other.
                (None, Some(Node::Table(new))) if table.is_empty() => self.compare(&inner, none, new),
                (Some(Node::Table(old)), None) if table.is_empty() => self.compare(&inner, old, none),
                (None, _) => self.added.push(name),
                (_, None) => self.removed.push(name),
                _ => self.changed.push(name),
            }
        }
    }
}
