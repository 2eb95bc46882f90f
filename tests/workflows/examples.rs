//! `examples/workflows.toml` and the skill.

use std::fs;

use super::{
    crew::{APPROVE, Crew},
    project::Project,
};
use crate::support::*;

#[tokio::test]
async fn the_example_pipeline_plans_generates_in_parallel_reviews_tests_and_merges() {
    let gate = Gate::closed();
    let script = format!(
        r#"prompt=$(cat)
        case $prompt in
        *'Split this'*) printf -- '- reader\n- writer\n' ;;
        *'your part'*) echo building; {}; echo done >"${{prompt##* }}.txt" ;;
        *'Review how'*) echo "Reviewed" *.txt ;;
        *'run the tests'*) echo "Tests pass." ;;
        *) echo "$prompt" ;;
        esac"#,
        gate.wait()
    );
    let example = fs::read_to_string(tools::project("examples/workflows.toml")).unwrap();
    Gateway::stopped()
        .configure(&example)
        .cli(&["config", "check"])
        .await
        .ends(0, &["second-opinion, ship, best-of, build"]);
    let with_fakes = ["claude", "codex"]
        .iter()
        .fold(example, |config, name| config.replace(&format!("[agents.{name}]"), &scripted(name, &script)));
    let mut project = Project::local(&with_fakes).await;
    project.gateway.serve().await;

    let build = project.gateway.agent("build");
    let task =
        build.start(Message::new("Add a CSV export").meta("repo", project.checkout.to_str().unwrap())).await;
    for name in ["claude", "codex"] {
        let agent = project.gateway.agent(name);
        until("both parts to be under way", async || {
            agent.tasks().await.iter().any(|it| it.reply() == "building")
        })
        .await;
    }
    gate.open();

    let report = build.settled(task.id()).await.answer();
    for part in ["### codex: reader", "### claude: writer", "Reviewed reader.txt writer.txt", "Tests pass."] {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
}

#[tokio::test]
async fn every_command_of_the_skill_works() {
    let crew = Crew::easy().with("review", &format!("echo 'A review.'; {APPROVE}"));
    let project = Project::local(&crew.config()).await;
    let skill = fs::read_to_string(tools::project("examples/skills/hopgate/SKILL.md")).unwrap();
    let commands: Vec<_> =
        skill.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines()).collect();
    assert_eq!(commands.len(), 5);
    for command in commands {
        let command = command.strip_prefix("hopgate ").unwrap().replace("make test", "test -s greeting.txt");
        let quoted_and_bare = command.split('"').enumerate();
        let words: Vec<_> = quoted_and_bare
            .flat_map(|(at, text)| if at % 2 == 1 { vec![text] } else { text.split_whitespace().collect() })
            .collect();
        Output::of(project.gateway.command(&words).current_dir(&project.checkout), "").await.ends(0, &[]);
    }
}
