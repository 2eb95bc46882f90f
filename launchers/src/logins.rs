//! Finds a CLI's own login, tells whether it can work, and says how to get one.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{AgentSpec, Payer, readers::Fields, table::Login};

const MAX_FILE: u64 = 1 << 20;

impl AgentSpec {
    fn login_row(&self) -> Option<&Login> {
        self.row()?.login.as_ref()
    }

    pub(crate) fn login_file(&self) -> Option<PathBuf> {
        let login = self.login_row()?;
        let moved =
            || Some(Path::new(&env::var_os(login.folder_variable.as_ref()?)?).join(login.file.file_name()?));
        self.login.clone().or_else(moved).or_else(|| Some(Path::new(&env::var_os("HOME")?).join(&login.file)))
    }

    /// Whether a turn could run on this file, as far as that shows without asking the vendor.
    pub(crate) fn is_login(&self, file: &Path) -> bool {
        let Some(Login { ended: false, tokens, variables, .. }) = self.login_row() else { return false };
        file.is_file()
            && (variables.is_empty() || !self.login_variables().is_empty())
            && (tokens.is_empty() || holds_any(file, tokens))
    }

    /// The variables that go with its login, from the agent's `env` or else the gateway's.
    pub(crate) fn login_variables(&self) -> Vec<(String, String)> {
        let names = self.login_row().into_iter().flat_map(|login| &login.variables);
        let value = |name: &String| self.env.get(name).cloned().or_else(|| env::var(name).ok());
        let set = names.filter_map(|name| Some((name.clone(), value(name)?)));
        set.filter(|(_, value)| !value.trim().is_empty()).collect()
    }

    /// How to give the agent a working key or login.
    pub(crate) fn login_remedy(&self) -> String {
        let Self { name, .. } = self;
        match self.payer() {
            Payer::Variable(variable) => {
                format!("Check the key in {variable}, in the gateway's environment.")
            }
            Payer::Key => format!("Check the `api_key` and `base_url` of the agent `{name}`."),
            Payer::Environment(variable) => format!("Check {variable} in the `env` of the agent `{name}`."),
            Payer::Login(_) | Payer::Nobody | Payer::Missing => self.way_to_log_in(),
        }
    }

    fn way_to_log_in(&self) -> String {
        let Self { name, .. } = self;
        let built_in = self.row().filter(|row| row.custom.is_none());
        let Some((row, login)) = built_in.zip(self.login_row()) else {
            return format!("Check the login or `api_key` of the agent `{name}`.");
        };
        let key = row.key_variables.first().map(|variable| {
            format!("set `api_key` for the agent `{name}` (with no config, export {variable})")
        });
        if login.ended {
            return format!("{}'s own login has ended: {}.", row.title, key.unwrap_or_default());
        }
        let copy =
            self.login.as_ref().map(|_| format!(" and copy ~/{} to its `login`", login.file.display()));
        format!(
            "Log in with `{}` as the gateway's user{}{}.{}",
            login.command,
            copy.unwrap_or_default(),
            key.map(|key| format!(", or {key}")).unwrap_or_default(),
            login.caveat.as_ref().map(|caveat| format!(" {caveat}")).unwrap_or_default(),
        )
    }
}

/// The file is JSON, perhaps with comments.
fn holds_any(file: &Path, pointers: &[String]) -> bool {
    let mut text = String::new();
    let _ = File::open(file).and_then(|file| file.take(MAX_FILE).read_to_string(&mut text));
    let json: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default()).unwrap_or_default();
    pointers.iter().any(|pointer| json.at(pointer).as_object().is_some_and(|tokens| !tokens.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Launcher;

    fn agent(cli: &str) -> AgentSpec {
        AgentSpec::new("a", Launcher::built_in(cli).unwrap())
    }

    #[test]
    fn a_file_is_a_login_only_if_it_can_work() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (cli, text, project, works) in [
            ("copilot", r#"{"firstLaunchAt": 1, "loggedInUsers": [{"login": "a"}]}"#, "", false),
            ("copilot", r#"{"copilotTokens": {}}"#, "", false),
            ("copilot", "// Managed.\n{\"authTokens\": {\"host:a\": {\"token\": \"t\"}}}", "", true),
            ("gemini", "{}", "", false),
            ("gemini", "{}", "my-project", true),
            ("qwen", "{}", "", false),
        ] {
            std::fs::write(&file, text).unwrap();
            let mut agent = agent(cli);
            agent.env.insert("GOOGLE_CLOUD_PROJECT".into(), project.into());
            agent.env.insert("GOOGLE_CLOUD_PROJECT_ID".into(), String::new());
            assert_eq!(agent.is_login(file.path()), works, "{cli} {text}");
        }
    }

    #[test]
    fn a_remedy_offers_only_what_the_cli_takes() {
        assert!(!agent("qwen").way_to_log_in().contains("Log in"));
        assert!(!agent("antigravity").way_to_log_in().contains("api_key"));
        let lent = AgentSpec { login: Some("/work.json".into()), ..agent("codex") };
        assert!(lent.way_to_log_in().contains("copy ~/.codex/auth.json to its `login`"));
    }

    #[test]
    fn antigravity_may_fetch_the_accounts_picture() {
        assert!(agent("antigravity").login_row().unwrap().hosts.lists("lh3.googleusercontent.com", None));
    }
}
