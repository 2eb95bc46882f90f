//! A `devcontainer.json` as a repository's environment.

use super::*;

const ENABLED: &str = "\n[environments]\ndevcontainer = true\nimages = ['127.0.0.1:*/*']\n";

#[tokio::test]
async fn it_gives_the_image_the_variables_and_the_set_up_and_the_task_names_what_was_left_out() {
    let registry = ImageRegistry::start().await;
    let (image, project) = (registry.push("dev:1", &[]).await, Project::new("").await);
    let file = r#"{
        // The team's own.
        "image": "NAME",
        "containerEnv": { "A": "${containerWorkspaceFolder}/a", "SECRET": "${localEnv:OF_THE_HOST}" },
        "remoteEnv": { "B": "${containerEnv:FROM_IMAGE}", "PATH": "${containerEnv:PATH}:/last" },
        "postCreateCommand": ["sh", "-c", "echo second >>/env/log"],
        "onCreateCommand": "echo first $A >/env/log",
        "initializeCommand": "touch initialized",
        "mounts": ["source=cache,target=/cache,type=volume"],
    }"#;
    project.sh("mkdir .devcontainer").await;
    project.commit(".devcontainer/devcontainer.json", &file.replace("NAME", &image)).await;
    let mut gateway = Gateway::stopped();
    gateway.env("OF_THE_HOST", "private").configure(&(shell("a") + ENABLED)).serve().await;

    let script = "cat /env/log; echo $B [$SECRET] ${PATH%%:*} ${PATH##*:} $(ls)";
    let (task, progress) = followed(&gateway.agent("a"), project.ask(script)).await;
    assert_eq!(task.answer(), "first /workspace/a\nsecond\nyes [] /env/bin /last package-lock.json");
    for name in ["`mounts`", "`initializeCommand`", "`OF_THE_HOST`"] {
        assert!(progress.contains(name), "{progress}");
    }
}

#[tokio::test]
async fn it_counts_only_if_the_operator_says_so_and_there_is_no_other_definition() {
    let project = Project::new("").await;
    project.commit(".devcontainer.json", r#"{"features": {"images.example.com/features/go:1": {}}}"#).await;
    let mut gateway = Gateway::start(&shell("a")).await;
    assert_eq!(gateway.agent("a").send(project.ask("echo ran")).await.answer(), "ran");

    gateway.configure(&(shell("a") + ENABLED)).restart().await;
    let refused = gateway.agent("a").send(project.ask("echo ran")).await;
    assert_eq!(refused.outcome(), "environment");
    assert!(refused.status_text().contains("`features`: `images.example.com/features/go:1`"), "{refused:?}");

    project.commit(".hopgate.toml", "environment.env.A = 'own'").await;
    assert_eq!(gateway.agent("a").send(project.ask("echo $A")).await.answer(), "own");
}
