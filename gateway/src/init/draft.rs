//! The config as `init` reads and extends it. What its owner wrote stays, comments and all.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use hopgate_launchers::{Discovered, Payer};
use toml_edit::{DocumentMut, InlineTable, Item, value};

use super::{
    secret::{self, Slot},
    steps::Steps,
};
use crate::{
    config::{Address, ConfigError, ConfigFile, Listen},
    text_file::{expand_home, read_text},
};

const DEFAULT_LISTEN: &str = "127.0.0.1:8700";

pub(super) struct Draft {
    path: PathBuf,
    pub(super) document: DocumentMut,
    /// What the file held. `None` if there is none yet.
    before: Option<String>,
}

impl Draft {
    pub(super) fn open(path: &Path, steps: &mut Steps) -> anyhow::Result<Self> {
        let found = hopgate_launchers::discover();
        let (text, exists) = if path.exists() {
            // This names the line of a mistake, and never shows a secret on it.
            ConfigFile::read(Some(path), Some(Path::new(".")))?;
            (read_text(path)?, true)
        } else {
            (template(&found), false)
        };
        let document: DocumentMut = text.parse()?;
        let draft = Self { path: path.to_owned(), before: exists.then(|| document.to_string()), document };
        for cli in &found {
            let name = &cli.spec.name;
            if !exists {
                steps.found(format!("{name}, paid for by {}", cli.payer))?;
            } else if !draft.agents().iter().any(|(_, launcher)| launcher == name) {
                steps.found(format!(
                    "{name}, which the config leaves out; add `[agents.{name}]` to publish it"
                ))?;
            }
        }
        if found.is_empty() && !exists {
            steps.found("no coding CLI on PATH, so the only agent is `echo`")?;
        }
        Ok(draft)
    }

    pub(super) fn has_forge(&self) -> bool {
        ["forge", "forges"].iter().any(|key| self.document.contains_key(key))
    }

    /// Each agent's name as written, and its launcher in lower case.
    pub(super) fn agents(&self) -> Vec<(String, String)> {
        let tables =
            self.document.get("agents").and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter());
        let launcher = |name: &str, table: &Item| {
            table.get("launcher").and_then(Item::as_str).unwrap_or(name).to_lowercase()
        };
        tables.map(|(name, table)| (name.to_owned(), launcher(name, table))).collect()
    }

    pub(super) fn set_addresses(&mut self, listen: Option<Listen>, public_url: Option<&Address>) {
        let given = [
            ("listen", listen.map(|listen| listen.0.to_string())),
            ("public_url", public_url.map(|url| url.base().to_owned())),
        ];
        for (key, text) in given {
            text.into_iter().for_each(|text| set(self.document.as_table_mut(), key, text.into()));
        }
    }

    /// Writes `--data-dir`, unless the config names that folder in its own way.
    pub(super) fn set_data_dir(&mut self, folder: &Path) -> anyhow::Result<()> {
        let folder = std::path::absolute(expand_home(folder))?;
        let written =
            self.document.get("data_dir").and_then(Item::as_str).map(|path| expand_home(path.as_ref()));
        if written.and_then(|path| std::path::absolute(self.path.with_file_name("").join(path)).ok()).as_ref()
            != Some(&folder)
        {
            let text = folder
                .to_str()
                .ok_or(ConfigError("--data-dir is not UTF-8, so no config can name it".into()))?;
            set(self.document.as_table_mut(), "data_dir", text.into());
        }
        Ok(())
    }

    /// Whether a secret is to come from a variable that this process lacks.
    pub(super) fn names_unset_variable(&self) -> bool {
        fn search(table: &dyn toml_edit::TableLike) -> bool {
            table
                .get("env")
                .and_then(Item::as_str)
                .is_some_and(|name| std::env::var_os(name.trim_start_matches('$')).is_none())
                || table.iter().filter_map(|(_, item)| item.as_table_like()).any(search)
        }
        search(self.document.as_table())
    }

    /// Where a forge reaches the gateway, with no slash at the end.
    pub(super) fn gateway_url(&self) -> String {
        let text = |key| self.document.get(key).and_then(Item::as_str);
        let port = self.document.get("listen").and_then(Item::as_integer).map(|port| port.to_string());
        let listen = text("listen").or(port.as_deref()).unwrap_or(DEFAULT_LISTEN).parse::<Listen>();
        let own = match listen {
            Ok(Listen(address)) if address.ip().is_unspecified() => {
                format!("http://127.0.0.1:{}", address.port())
            }
            Ok(Listen(address)) => format!("http://{address}"),
            Err(_) => format!("http://{DEFAULT_LISTEN}"),
        };
        text("public_url").unwrap_or(&own).trim().trim_end_matches('/').to_owned()
    }

    /// The secret under `key` in the table at `path`. A key that is missing is given `file` in the secrets' folder.
    pub(super) fn slot(&mut self, path: &[&str], key: &str, file: &str) -> anyhow::Result<Slot> {
        let name = format!("{}.{key}", path.join("."));
        let table = path.iter().try_fold(self.document.as_item_mut(), |item, part| item.get_mut(part));
        let table = table
            .and_then(Item::as_table_like_mut)
            .ok_or_else(|| ConfigError(format!("`{name}` is in no table")))?;
        let item = table
            .entry(key)
            .or_insert(value(InlineTable::from_iter([("file", format!("{}/{file}", secret::FOLDER))])));
        Ok(Slot::of(name, item, self.path.parent().unwrap_or(Path::new(""))))
    }

    /// The text for a dry run. An existing config may hold secrets, so of that only the new lines.
    pub(super) fn shown(&self) -> String {
        let text = self.document.to_string();
        let Some(before) = &self.before else { return text };
        let is_secret = |line: &str| {
            ["token", "secret", "key"].iter().any(|word| line.contains(word)) && !line.contains("file =")
        };
        let new = text.lines().filter(|line| !before.lines().any(|old| old == *line) && !is_secret(line));
        format!("(as it is, with these lines)\n{}", new.collect::<Vec<_>>().join("\n"))
    }

    pub(super) async fn save(&self, steps: &mut Steps) -> anyhow::Result<()> {
        let (text, path) = (self.document.to_string(), &self.path);
        if self.before.as_ref() == Some(&text) {
            return steps.found(format!("the config {}", path.display()));
        }
        let written = async {
            path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
            let mode = std::fs::metadata(path).map_or(0o644, |file| file.permissions().mode() & 0o777);
            Ok(secret::write(path, &text, mode)?)
        };
        steps.take(format!("write {}", path.display()), written).await.map(drop)
    }
}

/// Sets a key, and keeps the comments around it.
pub(super) fn set(table: &mut dyn toml_edit::TableLike, key: &str, mut new: toml_edit::Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, Item::Value(new))),
    }
}

fn template(found: &[Discovered]) -> String {
    let mut text = format!(
        "# hopgate's config. Check it with `hopgate --config FILE doctor`. `hopgate config schema` has every key.\n\
         listen = \"{DEFAULT_LISTEN}\"\n\n\
         [limits]\n\
         hop_cap = 3       # how often agents hand work on before a person is needed\n\
         max_running = 8\n"
    );
    for Discovered { spec, payer, .. } in found {
        text += &format!("\n[agents.{0}]\nlauncher = \"{0}\"", spec.name);
        text += &match payer {
            Payer::Variable(name) => {
                format!("\napi_key = {{ env = \"{name}\" }}   # it never enters the sandbox\n")
            }
            Payer::Login(_) => {
                "   # on its own login; `api_key` would keep the key out of the sandbox\n".into()
            }
            Payer::Missing => "   # `hopgate doctor` says how to pay for it\n".into(),
            Payer::Key | Payer::Environment(_) | Payer::Nobody | _ => "\n".into(),
        };
        if let Some(model) = &spec.model {
            text += &format!("model = {}\n", toml_edit::Value::from(model));
        }
        if let Some(url) = &spec.base_url {
            text += &format!("base_url = {}\n", toml_edit::Value::from(url.as_str()));
        }
    }
    text + "\n[agents.echo]\nlauncher = \"echo\"   # answers with the request, at no cost\n\n\
        # No trigger is on by default. With a forge, `hopgate init --triggers` adds [triggers.NAME] tables for\n\
        # \"check-failed\", \"changes-requested\" and \"conflict\", so that agents see their pull requests through.\n"
}
