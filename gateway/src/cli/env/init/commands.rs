//! A project's shell commands.

/// Shell commands for one project.
#[derive(Default)]
pub(super) struct Recipe {
    /// Installs the package manager into `/env`, where the sandbox lacks it.
    pub(super) tool: Option<String>,
    pub(super) setup: Vec<String>,
    pub(super) check: Option<String>,
}

/// One word for the shell.
pub(super) fn quote(word: &str) -> String {
    if word.chars().all(|letter| letter.is_ascii_alphanumeric() || "./_-".contains(letter)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
