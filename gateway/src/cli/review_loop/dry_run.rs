//! `hopgate loop --dry-run`. It starts no gateway and calls none.

use hopgate_workflows::{Command, Effect, LoopSettings, branch_name, rehearse};
use serde_json::json;

use crate::{
    config::{BUILT_IN_LOOP, Config, ConfigError},
    terminal::{print, print_json},
};

pub(super) fn show(
    config: &Config,
    settings: LoopSettings,
    goal: &str,
    repo: &str,
    as_json: bool,
) -> anyhow::Result<()> {
    let built_in = config.settings.workflows.iter().filter(|workflow| workflow.name == BUILT_IN_LOOP);
    let mut roles =
        Vec::from_iter(built_in.flat_map(|workflow| workflow.describe_roles(&settings, &settings)));
    for role in settings.roles() {
        if !config.agents.iter().any(|agent| agent.name == settings.agent(role)) {
            roles.push(format!(
                "The {role}, `{}`, is no agent here, so a real run would stop.",
                settings.agent(role)
            ));
        }
    }
    let today = chrono::Utc::now().format("%Y%m%d").to_string();
    let branch = settings.branch.clone().unwrap_or_else(|| branch_name(goal, &today));
    let base =
        settings.base.as_ref().map_or("the origin's default branch".into(), |base| format!("`{base}`"));
    let commands = rehearse(settings, goal, &branch).map_err(|error| ConfigError(error.to_string()))?;
    let steps = Vec::from_iter(commands.into_iter().filter_map(|command| describe(command, &branch, &base)));
    if as_json {
        let steps = Vec::from_iter(steps.iter().map(|(step, text)| json!({ "step": step, "text": text })));
        return print_json(&json!({ "repo": repo, "branch": branch, "roles": roles, "steps": steps }));
    }
    print(&format!(
        "A dry run in {repo}. What the agents would say stands in brackets.\n{}",
        roles.join("\n")
    ))?;
    for ((step, text), number) in steps.iter().zip(1..) {
        print(&format!("\n{number}. {step}"))?;
        text.lines().try_for_each(|line| print(format!("    {line}").trim_end()))?;
    }
    Ok(())
}

/// A step in one line, and its prompt or other text.
fn describe(command: Command, branch: &str, base: &str) -> Option<(String, String)> {
    let bare = |step: &str| (step.to_owned(), String::new());
    Some(match command {
        Command::Ask(ask) => (
            format!("{}: {}{}", ask.name, ask.agent, if ask.read_only { ", read-only" } else { "" }),
            ask.prompt,
        ),
        Command::Do(Effect::Prepare) => bare(&format!(
            "Check the CLIs, the logins and the origin. Fetch {base}, and start or continue `{branch}`."
        )),
        Command::Do(Effect::Inspect) => bare("Commit the change. Stop if there is none."),
        Command::Do(Effect::Check { command, .. }) => ("Run the check in the sandbox.".into(), command),
        Command::Do(Effect::Publish { title, body, .. }) => {
            (format!("Push `{branch}`, and open or update its pull request."), format!("# {title}\n\n{body}"))
        }
        Command::Do(Effect::Comment { .. }) => bare("Post the review on the pull request."),
        Command::Do(Effect::Merge { .. }) => bare(
            "Squash it, or merge it as `merge_style` or the repository asks, if its checks pass and its head has not moved.",
        ),
        Command::Finish { failure: Some(reason), .. } | Command::Question(reason) => bare(&reason),
        Command::Do(_) | Command::Log(_) | Command::Save { .. } | Command::Finish { .. } | _ => return None,
    })
}
