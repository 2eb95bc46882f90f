//! A GitHub origin. `gh` is a script here, and git is redirected to a folder, so nothing leaves the machine.

use std::fs;

use super::{crew::Crew, project::Project};
use crate::support::*;

#[tokio::test]
async fn with_a_github_origin_gh_opens_checks_and_merges() {
    let mut project = Project::local(&Crew::usual().config()).await;
    let (origin, state) = (project.git(&["remote", "get-url", "origin"]).await, tools::scratch("gh"));
    project.git(&["remote", "set-url", "origin", "git@github.com:acme/widgets.git"]).await;
    project.git(&["config", &format!("url.{origin}.insteadOf"), "git@github.com:acme/widgets.git"]).await;
    project.implement(&[]).await.ends(1, &["needs the `gh` command"]);

    let gh = format!(
        r#"cd {state}; echo "$*" >>calls; url=https://github.com/acme/widgets/pull/7
        case "$1 $2" in
        'auth status') echo 'Failed to log in to github.com account old' >&2; exit 1 ;;
'pr edit') echo 'GraphQL: Projects (classic) is being deprecated' >&2; exit 1 ;;
'api repos/acme/widgets') ;;
'api repos/acme/widgets/pulls/7') cat >body ;;
        'pr list') if [ -e body ]; then echo '[{{"number":7,"url":"'$url'","isCrossRepository":false}}]'; else echo '[]'; fi ;;
        'pr create') cat >body; echo $url ;;
        'pr comment') cat >>comments ;;
        'pr merge') echo MERGED >state ;;
        'pr view') printf '{{"state":"%s","headRefOid":"%s","baseRefName":"main","comments":[],"statusCheckRollup":%s}}' \
            "$(cat state)" "$(git --git-dir {origin} rev-parse work)" "$(cat checks)" ;;
        *) exit 1 ;;
        esac"#,
        state = state.display()
    );
    project.gateway.put_on_path("gh", &fake_cli("gh", &gh));
    let (read, write) = (
        |name| fs::read_to_string(state.join(name)).unwrap(),
        |name, text| fs::write(state.join(name), text).unwrap(),
    );
    write("state", "OPEN");
    write(
        "checks",
        r#"[{"__typename":"CheckRun","name":"build","status":"COMPLETED","conclusion":"FAILURE"}]"#,
    );

    project
        .run(&["--resume", "--branch", "work", "--pr-review", "--merge"])
        .await
        .ends(1, &["are failing (build)"]);
    let edit: serde_json::Value = serde_json::from_str(&read("body")).unwrap();
    assert_eq!(edit["title"], "Add a greeting");
    assert!(read("calls").contains("pulls/7 --hostname github.com --method PATCH --input -"));
    assert!(read("body").contains("Mind the comma.") && read("comments").contains("The world is missing."));
    write(
        "checks",
        r#"[{"__typename":"StatusContext","context":"build","state":"SUCCESS"},
            {"name":"test","workflowName":"CI","status":"COMPLETED","conclusion":"CANCELLED",
             "startedAt":"2026-01-31T09:00:00Z","completedAt":"2026-01-31T09:00:20Z"},
            {"name":"test","workflowName":"CI","status":"COMPLETED","conclusion":"SUCCESS",
             "startedAt":"2026-01-31T09:00:15Z","completedAt":"2026-01-31T09:04:00Z"}]"#,
    );
    project
        .run(&["--resume"])
        .await
        .ends(0, &["is merged into `main`: https://github.com/acme/widgets/pull/7"]);

    let (calls, head) = (read("calls"), project.summary()["head"].as_str().unwrap().to_owned());
    let changes: Vec<_> =
        calls.lines().filter(|call| call.starts_with("pr create") || call.starts_with("pr merge")).collect();
    let repo = "--repo github.com/acme/widgets";
    assert_eq!(
        changes,
        [
            format!("pr create --head work --base main --title Add a greeting --body-file - {repo}"),
            format!("pr merge 7 --squash --match-head-commit {head} --subject Add a greeting (#7) {repo}"),
        ]
    );
}
