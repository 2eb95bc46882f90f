//! Images from real registries as the sandbox's root.

use std::fs;

use serde_json::json;

use super::*;

const ALLOWED: &str = "\n[environments]\nimages = ['127.0.0.1:*/team/*']\n";

async fn project_in(image: &str, more: &str) -> Project {
    Project::new(&format!("[environment]\nimage = {image:?}\n{more}")).await
}

fn unpacked(gateway: &Gateway) -> usize {
    fs::read_dir(gateway.data_dir().join("images/unpacked")).map_or(0, Iterator::count)
}

#[track_caller]
fn assert_refused(task: &Task, words: &[&str]) {
    assert_eq!(task.outcome(), "environment", "{task:?}");
    assert!(words.iter().all(|words| task.status_text().contains(words)), "no {words:?} in {task:?}");
}

#[tokio::test]
async fn set_up_services_and_turns_run_in_the_images_read_only_root() {
    let registry = ImageRegistry::start().await;
    let tool =
        "mkdir -p opt/tools; echo 'echo the tool' >opt/tools/tool; chmod +x opt/tools/tool; touch opt/old";
    let image = registry.push("team/dev:1", &[tool, "mkdir opt; touch opt/.wh.old"]).await;
    let service = "[environment.services.web]\ncommand = 'httpd -f -p 8080 -h /env'\nport = 8080";
    let project = project_in(&image, &format!("setup = 'tool >/env/made'\n{service}")).await;
    let gateway = Gateway::start(&(shell("a") + ALLOWED)).await;

    let script = "wget -Y off -qO- http://127.0.0.1:8080/made; echo $FROM_IMAGE $HOME $(id -un) $(id -u builder) \
                  $(ls /opt) $(ls /home); cat /lib/libc.so.6; touch /x /etc/x /usr/bin/busybox /home/x 2>&1 | \
                  grep -c Read-only; command -v python3 node; git log --format=%s -1";
    let (task, progress) = followed(&gateway.agent("a"), project.ask(script)).await;
    let expected = "the tool\nyes /home/agent agent 500 tools agent builder\nthe image's own\n4\nChange";
    assert_eq!(task.answer(), expected);
    assert!(progress.contains(&format!("Pulling {image}: layer 3 of 3")), "{progress}");
}

/// One test, so that Node and the gateway are copied once.
#[tokio::test]
async fn every_vendor_cli_runs_in_an_image_with_no_node_no_bash_and_another_c_library() {
    let (model, registry) = (Model::start().await, ImageRegistry::start().await);
    let project = project_in(&registry.push("team/dev:1", &[]).await, "").await;
    let clis = ["claude", "codex", "copilot", "gemini", "grok", "opencode", "qwen"];
    let agent = |cli| model.agent(cli) + if cli == "gemini" { "model = 'gemini-2.5-pro'\n" } else { "" };
    let gateway = Gateway::start(&(clis.map(agent).concat() + ALLOWED)).await;

    for cli in clis {
        let command =
            "RUN cat /lib/libc.so.6 | sed s,own,$FROM_IMAGE-$LD_LIBRARY_PATH-$(which node | wc -l),";
        let answer = gateway.agent(cli).send(project.ask(command)).await.answer();
        assert!(answer.contains("yes-/usr/lib-0") && !answer.contains("setlocale"), "{cli}: {answer}");
    }
}

#[tokio::test]
async fn a_projects_own_node_does_not_run_the_cli() {
    let model = Model::start().await;
    let project =
        Project::with_setup("printf '#!/bin/sh\\necho own node' >/env/bin/node; chmod +x /env/bin/node")
            .await;
    let gateway = Gateway::start(&model.agent("codex")).await;
    let answer = gateway.agent("codex").send(project.ask("RUN /env/bin/node | tr a-z A-Z")).await.answer();
    assert!(answer.contains("OWN NODE"), "{answer}");
}

#[tokio::test]
async fn a_moved_tag_is_followed_and_a_registry_that_is_down_stops_nothing() {
    let registry = ImageRegistry::start().await;
    let project =
        project_in(&registry.push("team/dev:1", &["echo one >version"]).await, "setup = 'cp /version /env'")
            .await;
    let mut gateway = Gateway::start(&(shell("a") + ALLOWED)).await;
    let agent = gateway.agent("a");
    let version = async || agent.send(project.ask("cat /version /env/version")).await.answer();
    assert_eq!(tokio::join!(version(), version()), ("one\none".into(), "one\none".into()));

    registry.push("team/dev:1", &["echo two >version"]).await;
    assert_eq!(version().await, "one\none", "a turn does not ask the registry");
    gateway.cli(&["env", "build", project.name()]).await.ok();
    assert_eq!(version().await, "two\ntwo");

    drop(registry);
    gateway.restart().await;
    let built = gateway.cli(&["env", "build", project.name()]).await;
    assert!(built.code == 0 && built.stderr.contains("Using the last copy"), "{built:?}");
    assert_eq!((version().await.as_str(), unpacked(&gateway)), ("two\ntwo", 2));

    until("the last turn to let go of its image", async || {
        gateway.cli(&["env", "clear"]).await.ok();
        unpacked(&gateway) == 0
    })
    .await;
    assert_refused(&agent.send(project.ask("true")).await, &["does not answer", "Check the image's host"]);
}

#[tokio::test]
async fn an_image_counts_towards_the_cache_and_goes_with_its_last_snapshot() {
    let registry = ImageRegistry::start().await;
    let gateway = Gateway::start(&format!("{ALLOWED}cache_size = '10MiB'")).await;
    for name in ["team/one:1", "team/two:1"] {
        let image =
            registry.push(name, &[&format!("head -c 5000000 /dev/zero >file; echo {name} >name")]).await;
        let project = project_in(&image, "").await;
        gateway.cli(&["env", "build", project.name()]).await.ok();
        let kept = snapshots(&gateway).await;
        assert_eq!((kept.len(), &kept[0]["repo"], unpacked(&gateway)), (1, &json!(project.name()), 1));
    }
}

#[tokio::test]
async fn an_image_that_cannot_be_used_fails_the_task_with_a_remedy_and_leaves_nothing() {
    let registry = ImageRegistry::start().await;
    let gateway = Gateway::start(&format!("{}{ALLOWED}cache_size = '10MiB'", shell("a"))).await;
    let host = &registry.host;
    let by_digest =
        |entry: serde_json::Value| format!("{host}/team/odd@{}", entry["digest"].as_str().unwrap());
    let climbing =
        "touch x; tar -czPf ../climbing --transform 's,^,../../,' x; cp ../climbing ../layer; exit";
    let climbing =
        by_digest(registry.manifest("team/odd", ARCHITECTURE, &[ImageRegistry::layer(climbing).await]).await);

    let plain = ImageRegistry::layer("printf '\\1' >file; tar -cf ../layer file; exit").await;
    let damaged = by_digest(registry.manifest("team/odd", ARCHITECTURE, &[plain]).await);
    let damaged = damaged.replace(host, &registry.damaging_relay().await);

    for (image, words) in [
        (registry.push("other/dev:1", &[]).await, ["not among", "`environments.images`"]),
        (format!("{host}/team/none:1"), ["does not have it", "Correct `image`"]),
        (format!("{host}/team/Dev"), ["not an image's name", "lower case"]),
        (by_digest(registry.manifest("team/odd", "s390x", &[]).await), ["only for linux/s390x", "platform"]),
        (damaged, ["does not match its digest", "Push the image again"]),
        (climbing, ["../../x", "outside the image"]),
        (
            registry.push("team/large:1", &["head -c 20000000 /dev/zero >file"]).await,
            ["10.0 MiB", "`environments.cache_size`"],
        ),
    ] {
        let project = project_in(&image, "").await;
        assert_refused(&gateway.agent("a").send(project.ask("true")).await, &words);
        assert_eq!(unpacked(&gateway), 0, "{image}");
        assert!(snapshots(&gateway).await[0]["reason"].as_str().unwrap().contains(words[0]));
    }
}

#[tokio::test]
async fn a_private_image_is_pulled_with_the_login_of_its_registry_for_the_listed_repositories_only() {
    let forge = Forge::start().await;
    let team = format!("team{}x{}", std::process::id(), unique());
    forge.api("alice", "POST", "/orgs", json!({"username": team, "visibility": "private"})).await;
    let image = ImageRegistry::of(&forge).push(&format!("{team}/dev:1"), &[]).await;
    let projects = [project_in(&image, "").await, project_in(&image, "").await, project_in(&image, "").await];
    let (url, token) = (&forge.url, forge.token("alice"));
    let config = format!(
        "{}\n[environments]\nimages = ['127.0.0.1:*/*']\n\
         [registries.one]\nurl = '{url}/v2/{team}'\nusername = 'alice'\npassword = '{token}'\nrepos = [{:?}]\n\
         [registries.two]\nurl = '{url}'\ntoken = '{token}'\nrepos = [{:?}]\n\
         [registries.other]\nurl = '{url}/api/packages/'\ntoken = '{token}'\n",
        shell("a"),
        projects[0].name(),
        projects[1].name(),
    );
    let gateway = Gateway::start(&config).await;

    for project in &projects[..2] {
        assert_eq!(gateway.agent("a").send(project.ask("echo $FROM_IMAGE")).await.answer(), "yes");
    }
    assert_refused(
        &gateway.agent("a").send(projects[2].ask("true")).await,
        &["refuses access", "[registries.NAME]"],
    );
    assert_eq!(projects[0].sh(&format!("grep -rlF {token} {:?} || true", gateway.data_dir())).await, "");
}
