//! Reads the options at the start of a mention's text: `skill=review base=release/2 model=NAME`.

/// What a mention sets besides its text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MentionOptions {
    /// One of the agent's skills.
    pub skill: Option<String>,
    /// The branch to work from, and to merge into.
    pub base: Option<String>,
    /// Replaces the agent's model.
    pub model: Option<String>,
}

impl MentionOptions {
    /// Takes over the options that `task` starts with, and returns the rest of it.
    ///
    /// ```
    /// let mut options = hopgate_forge_mirror::MentionOptions::default();
    /// assert_eq!(options.take("Base=`release/2`, x=1 skill=review"), "x=1 skill=review");
    /// assert_eq!((options.base.as_deref(), options.skill), (Some("release/2"), None));
    /// ```
    pub fn take<'a>(&mut self, task: &'a str) -> &'a str {
        let mut rest = task.trim_start();
        loop {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            let Some((key, value)) = word.split_once('=') else { return rest };
            let value = value.trim_end_matches([',', ':', ';']).trim_matches(['`', '"', '\'']);
            let option = match key.trim_start_matches('`').to_ascii_lowercase().as_str() {
                _ if value.is_empty() => return rest,
                "skill" => &mut self.skill,
                "base" => &mut self.base,
                "model" => &mut self.model,
                _ => return rest,
            };
            (*option, rest) = (Some(value.to_owned()), after.trim_start());
        }
    }
}
