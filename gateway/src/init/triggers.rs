//! Offers the usual triggers, and adds them when it is asked to.

use toml_edit::{InlineTable, Item, Table, value};

use super::{draft::Draft, flags::Init, steps::Steps};
use crate::config::ConfigError;

/// Each one's name, event and purpose. They need no more settings, as the agent that last pushed gets the task.
const USUAL: [(&str, &str, &str); 3] = [
    ("repair", "check-failed", "repairs its pull request when checks fail"),
    ("feedback", "changes-requested", "answers a review that asks for changes"),
    ("conflict", "conflict", "resolves its pull request's conflicts"),
];

/// Comes before any change.
pub(super) fn require_forge(draft: &Draft, flags: &Init) -> Result<(), ConfigError> {
    if flags.triggers && !flags.is_about_forge() && !draft.has_forge() {
        return Err(ConfigError("--triggers needs a forge; name it with --forge".into()));
    }
    Ok(())
}

pub(super) async fn offer(draft: &mut Draft, flags: &Init, steps: &mut Steps) -> anyhow::Result<()> {
    if !flags.triggers {
        if draft.has_forge() && !draft.document.contains_key("triggers") {
            steps.found(
                "no trigger; with --triggers, agents repair red checks, answer reviews and resolve conflicts",
            )?;
        }
        return Ok(());
    }
    let all = draft.document.entry("triggers").or_insert_with(|| {
        let mut all = Table::new();
        all.set_implicit(true);
        Item::Table(all)
    });
    for (name, on, purpose) in USUAL {
        let is_inline = all.is_inline_table();
        let Some(all) = all.as_table_like_mut() else { break };
        let is_on = |table: &Item| {
            table.get("on").and_then(Item::as_str).is_some_and(|it| it.trim().eq_ignore_ascii_case(on))
        };
        if all.iter().any(|(_, table)| is_on(table)) {
            steps.found(format!("a trigger on {on}"))?;
        } else if all.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(name)) {
            steps.warn(format!("another trigger is named {name}; add one with `on = \"{on}\"` by hand"))?;
        } else {
            let inline = InlineTable::from_iter([("on", on)]);
            let mut table = inline.clone().into_table();
            table.decor_mut().set_prefix(format!("\n# An agent {purpose}.\n"));
            all.insert(name, if is_inline { value(inline) } else { Item::Table(table) });
            steps.take(format!("add the trigger {name}: an agent {purpose}"), async { Ok(()) }).await?;
        }
    }
    Ok(())
}
