//! Fills a row of the launch table with one turn's values. No disk, no process.
//!
//! Invariant: a value is put in once and never read again as a template, and files are written by a
//! serializer. So no request, model or session can add a flag or a setting.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Row;

/// All that a row may write in braces or test with `when`.
pub(super) const PLACEHOLDERS: [&str; 22] = [
    "prompt",
    "model",
    "effort",
    "session",
    "new_session",
    "base_url",
    "api_key",
    // `openai` if that is set, else `hopgate`.
    "provider",
    "tools_url",
    "home",
    "workspace",
    "instructions",
    "input",
    "prompt_file",
    // One path a line. An argument that holds it is repeated for each.
    "picture",
    // These are only ever tested.
    "login",
    // The server or the model is OpenAI's own.
    "openai",
    "sandbox",
    "allow_hosts",
    "ask_commands",
    // Standard input stays open for further messages.
    "open_input",
    // A read-only turn with no sandbox to enforce it.
    "deny_writes",
];

/// The placeholders that are set for a turn.
#[derive(Debug, Default)]
pub(crate) struct Values(BTreeMap<&'static str, String>);

/// What to run.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// By their paths below the home folder.
    pub(crate) files: BTreeMap<String, String>,
}

impl Values {
    pub(crate) fn set(&mut self, name: &'static str, value: Option<impl Into<String>>) {
        self.0.extend(value.map(|value| (name, value.into())));
    }

    pub(crate) fn flag(&mut self, name: &'static str, holds: bool) {
        self.set(name, holds.then_some(""));
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Whether the template holds a placeholder that is not set.
    pub(super) fn lacks(&self, template: &str) -> bool {
        PLACEHOLDERS.iter().any(|name| self.get(name).is_none() && template.contains(&format!("{{{name}}}")))
    }

    /// Other text in braces stays as it is, so a template can hold JSON or a script.
    pub(super) fn fill(&self, template: &str) -> String {
        let mut filled = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('{') {
            filled.push_str(before);
            match after
                .split_once('}')
                .filter(|(name, _)| PLACEHOLDERS.contains(name) && !before.ends_with('$'))
            {
                Some((name, after)) => {
                    filled.push_str(self.get(name).unwrap_or_default());
                    rest = after;
                }
                None => {
                    filled.push('{');
                    rest = after;
                }
            }
        }
        filled + rest
    }

    /// An argument, or one for each picture.
    fn fill_argument(&self, template: &str) -> Vec<String> {
        if !template.contains("{picture}") {
            return vec![self.fill(template)];
        }
        let paths = self.get("picture").unwrap_or_default().lines();
        paths.map(|path| template.replace("{picture}", path)).collect()
    }

    fn holds(&self, condition: &str) -> bool {
        condition.strip_prefix('!').map_or(self.get(condition).is_some(), |name| self.get(name).is_none())
    }

    fn merge(&self, into: &mut Value, template: &Value) {
        match template {
            Value::Object(fields) => {
                if !into.is_object() {
                    *into = Value::Object(Default::default());
                }
                let Value::Object(into) = into else { return };
                for (key, field) in fields {
                    self.merge(into.entry(self.fill(key)).or_insert(Value::Null), field);
                }
            }
            Value::Array(items) => {
                let mut filled = vec![Value::Null; items.len()];
                filled.iter_mut().zip(items).for_each(|(into, item)| self.merge(into, item));
                *into = filled.into();
            }
            Value::String(text) => *into = self.fill(text).into(),
            Value::Null | Value::Bool(_) | Value::Number(_) => *into = template.clone(),
        }
    }
}

impl Row {
    pub(crate) fn plan(&self, values: &Values) -> Result<Plan, toml::ser::Error> {
        let mut plan = self.custom.as_ref().map(|custom| custom.plan(values)).unwrap_or_default();
        let mut files: BTreeMap<&str, Value> = BTreeMap::new();
        for part in self.parts.iter().filter(|part| part.when.iter().all(|condition| values.holds(condition)))
        {
            plan.args.extend(part.args.iter().flat_map(|arg| values.fill_argument(arg)));
            plan.env.extend(part.env.iter().map(|(name, value)| (name.clone(), values.fill(value))));
            for (path, template) in &part.files {
                values.merge(files.entry(path).or_default(), template);
            }
        }
        for (path, content) in files {
            let text = if path.ends_with(".toml") { toml::to_string(&content)? } else { content.to_string() };
            plan.files.insert(path.to_owned(), text);
        }
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Launcher, table::Kind};

    #[test]
    fn a_value_is_never_read_as_a_template() {
        let mut values = Values::default();
        values.set("prompt", Some("{model}"));
        values.set("model", Some("m"));
        assert_eq!(values.fill(r#"{"a":{prompt}} ${model} {model} {"#), r#"{"a":{model}} ${model} m {"#);
    }

    #[test]
    fn parts_merge_into_one_file_and_values_stay_values() {
        let Kind::Cli(row) = Launcher::built_in("codex").unwrap().kind else { panic!() };
        let mut values = Values::default();
        values.set("base_url", Some("http://proxy"));
        values.set("api_key", Some("dummy"));
        values.set("effort", Some("high\"\nnotify = 1"));
        values.set("session", Some("s1"));

        let plan = row.plan(&values).unwrap();
        let config: toml::Table = plan.files[".codex/config.toml"].parse().unwrap();
        assert!(plan.args.join(" ").ends_with("resume s1 -"));
        assert_eq!(config["model_providers"]["hopgate"].as_table().unwrap().len(), 4);
        assert_eq!(config["model_reasoning_effort"].as_str(), Some("high\"\nnotify = 1"));
    }
}
