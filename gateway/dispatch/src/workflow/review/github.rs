//! Pull requests on GitHub, through the `gh` command with the gateway user's own login, outside any sandbox.
//!
//! Invariant: an agent's text reaches `gh` on standard input, or as the value after a flag.

use std::{process::Stdio, time::Duration};

use hopgate_forge_mirror::{MergeStyle, NewPull};
use hopgate_tasks::text;
use hopgate_workflows::{Checks, Pull, Standing};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};

use super::setback::{Attempt, Setback, stop};

const TIME_LIMIT: Duration = Duration::from_mins(2);
/// GitHub takes 65,536 characters.
const LONGEST_BODY: usize = 64_000;

/// A repository as `HOST/owner/name`.
pub(super) struct GitHub<'a>(pub(super) &'a str);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PullView {
    number: u64,
    url: String,
    state: String,
    is_cross_repository: bool,
    head_ref_oid: String,
    base_ref_name: String,
    status_check_rollup: Option<Vec<Check>>,
    comments: Vec<Comment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RepoView {
    squash_merge_allowed: bool,
    merge_commit_allowed: bool,
    rebase_merge_allowed: bool,
}

/// A check run has `name`, `status` and `conclusion`; a commit status has `context` and `state`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    #[serde(alias = "context")]
    name: Option<String>,
    status: Option<String>,
    #[serde(alias = "state")]
    conclusion: Option<String>,
    workflow_name: Option<String>,
    /// The times are in UTC and of one length, so they sort as text.
    started_at: Option<String>,
    completed_at: Option<String>,
}

impl Check {
    /// GitHub keeps every run on a commit. Runs that overlap were started by different events, and each counts.
    fn replaces(&self, old: &Self) -> bool {
        let has_ended = |check: &Self| check.status.as_deref() == Some("COMPLETED");
        let is_same_job = (&self.workflow_name, &self.name) == (&old.workflow_name, &old.name);
        if !is_same_job || self.status.is_none() || !has_ended(old) || old.completed_at.is_none() {
            return false;
        }
        match (self.conclusion.as_deref(), old.conclusion.as_deref()) {
            _ if !has_ended(self) => true,
            (Some("SKIPPED" | "CANCELLED"), _) => false,
            (_, Some("CANCELLED")) => self.started_at >= old.started_at,
            _ => self.started_at > old.completed_at.as_ref().max(old.started_at.as_ref()).cloned(),
        }
    }
}

#[derive(Deserialize)]
struct Comment {
    body: String,
}

impl GitHub<'_> {
    /// Reads the repository. `gh auth status` would also fail for a stale account that is not in use.
    pub(super) async fn check_login(&self) -> Attempt<()> {
        self.api(self.0.split_once('/').unwrap_or_default().1, &[], "").await
    }

    /// Through the REST API, as `gh pr edit` before 2.82.1 asks for a field that GitHub has removed.
    async fn edit(&self, pull: &PullView, title: &str, body: &str) -> Attempt<()> {
        // Its address has the repository's present name. `gh` follows no redirect with a body from standard input.
        let repo: Vec<_> = pull.url.split('/').skip(3).take(2).collect();
        let (path, fields) =
            (format!("{}/pulls/{}", repo.join("/"), pull.number), json!({ "title": title, "body": body }));
        self.api(&path, &["--method", "PATCH", "--input", "-"], &fields.to_string()).await
    }

    async fn api(&self, repo_path: &str, args: &[&str], input: &str) -> Attempt<()> {
        let (path, host) = (format!("repos/{repo_path}"), self.0.split('/').next().unwrap_or_default());
        run(&[&["api", &path, "--hostname", host], args].concat(), input).await.map(drop)
    }

    pub(super) async fn publish(&self, pull: NewPull<'_>) -> Attempt<Pull> {
        let (text, body) = (["--title", pull.title, "--body-file", "-"], text::cut(pull.body, LONGEST_BODY));
        let list = ["list", "--head", pull.head, "--state", "open", "--json", "number,url,isCrossRepository"];
        if let Some(open) =
            self.read::<Vec<PullView>>(&list).await?.into_iter().find(|it| !it.is_cross_repository)
        {
            self.edit(&open, pull.title, &body).await?;
            return Ok(Pull::new(open.number, open.url));
        }
        let said = self
            .pr(&[&["create", "--head", pull.head, "--base", pull.base][..], &text].concat(), &body)
            .await?;
        let url = said.lines().last().unwrap_or_default().trim();
        match url.rsplit_once("/pull/").and_then(|(_, number)| number.parse().ok()) {
            Some(number) => Ok(Pull::new(number, url.into())),
            None => stop("`gh pr create` did not name the pull request. Resume to look for it."),
        }
    }

    pub(super) async fn comment(&self, number: u64, key: &str, text: &str) -> Attempt<()> {
        let (number, marker) = (number.to_string(), format!("<!-- hopgate {key} -->"));
        let view: PullView = self.read(&["view", &number, "--json", "comments"]).await?;
        if !view.comments.iter().any(|comment| comment.body.starts_with(&marker)) {
            let body = text::cut(&format!("{marker}\n{text}"), LONGEST_BODY);
            self.pr(&["comment", &number, "--body-file", "-"], &body).await?;
        }
        Ok(())
    }

    pub(super) async fn standing(&self, number: u64) -> Attempt<(Standing, String)> {
        let view = self.view(number).await?;
        if view.state == "CLOSED" {
            return stop("The merge is refused: the pull request is closed. Reopen it, then resume.");
        }
        let checks = summarize(&view.status_check_rollup.unwrap_or_default());
        Ok((Standing::new(view.head_ref_oid, checks, view.state == "MERGED"), view.base_ref_name))
    }

    /// The first that the repository allows. If `gh` does not say, a squash is tried.
    pub(super) async fn merge_style(&self) -> MergeStyle {
        let fields = "squashMergeAllowed,mergeCommitAllowed,rebaseMergeAllowed";
        let view = run(&["repo", "view", self.0, "--json", fields], "").await.unwrap_or_default();
        let view: RepoView = serde_json::from_str(&view).unwrap_or_default();
        let styles = [
            (view.squash_merge_allowed, MergeStyle::Squash),
            (view.merge_commit_allowed, MergeStyle::Merge),
            (view.rebase_merge_allowed, MergeStyle::Rebase),
        ];
        styles.into_iter().find_map(|(is_allowed, style)| is_allowed.then_some(style)).unwrap_or_default()
    }

    pub(super) async fn is_merged(&self, number: u64, head: &str) -> Attempt<bool> {
        let view = self.view(number).await?;
        Ok(view.state == "MERGED" && view.head_ref_oid == head)
    }

    /// Asks for the merge. With a merge queue, `gh` succeeds once the pull request is in line.
    pub(super) async fn merge(&self, number: u64, head: &str, style: MergeStyle, title: &str) -> Attempt<()> {
        let (pull, flag) = (number.to_string(), format!("--{}", style.name()));
        let mut merge = vec!["merge", &pull, &flag, "--match-head-commit", head];
        // A rebase makes no commit of its own.
        if style != MergeStyle::Rebase {
            merge.extend(["--subject", title]);
        }
        self.pr(&merge, "").await.map(drop)
    }

    async fn view(&self, number: u64) -> Attempt<PullView> {
        let fields = "state,headRefOid,baseRefName,statusCheckRollup";
        self.read(&["view", &number.to_string(), "--json", fields]).await
    }

    async fn pr(&self, args: &[&str], input: &str) -> Attempt<String> {
        run(&[&["pr"], args, &["--repo", self.0]].concat(), input).await
    }

    async fn read<T: DeserializeOwned>(&self, args: &[&str]) -> Attempt<T> {
        serde_json::from_str(&self.pr(args, "").await?).map_err(|error| {
            Setback::Stop(format!("The answer of `gh` cannot be read: {error}. Update `gh`."))
        })
    }
}

/// Whatever is not known to pass or to be under way has failed.
fn summarize(checks: &[Check]) -> Checks {
    let (mut failing, mut pending) = (Vec::new(), Vec::new());
    for check in checks.iter().filter(|check| !checks.iter().any(|other| other.replaces(check))) {
        let name = text::line(check.name.as_deref().unwrap_or_default(), 100);
        match (
            check.status.as_deref().unwrap_or("COMPLETED"),
            check.conclusion.as_deref().unwrap_or_default(),
        ) {
            ("COMPLETED", "SUCCESS" | "NEUTRAL" | "SKIPPED") => {}
            ("COMPLETED", conclusion) if !matches!(conclusion, "PENDING" | "EXPECTED") => failing.push(name),
            _ => pending.push(name),
        }
    }
    match (checks, failing.is_empty(), pending.is_empty()) {
        ([], ..) => Checks::Absent,
        (_, false, _) => Checks::Failing(failing),
        (_, _, false) => Checks::Pending(pending),
        _ => Checks::Passing,
    }
}

async fn run(args: &[&str], input: &str) -> Attempt<String> {
    let mut command = Command::new("gh");
    // In no checkout, `gh` has no local branch to switch or delete.
    command.args(args).current_dir("/").env("GH_PROMPT_DISABLED", "1").env("NO_COLOR", "1");
    command.env_remove("GH_FORCE_TTY").env_remove("CLICOLOR_FORCE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let name = format!("gh {}", args.get(..2).unwrap_or_default().join(" "));
    let Ok(mut child) = command.spawn() else {
        return stop(
            "The origin is on GitHub, which needs the `gh` command. Install it, and run `gh auth login`.",
        );
    };
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // The exit status tells why it stopped reading.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    match tokio::time::timeout(TIME_LIMIT, async { tokio::join!(feed, child.wait_with_output()).1 }).await {
        Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(Ok(output)) => {
            let said = text::line(&String::from_utf8_lossy(&output.stderr), 600);
            stop(format!("`{name}` failed: {said} Check `gh auth status` and your rights in the repository."))
        }
        Ok(Err(error)) => stop(format!("`{name}` failed: {error}.")),
        Err(_) => stop(format!("`{name}` did not end within two minutes. Check the network.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_runs_and_statuses_pass_only_when_each_is_known_to() {
        let run = |status: &str, conclusion: &str| json!({ "name": "ci", "status": status, "conclusion": conclusion });
        let status = |state: &str| json!({ "context": "ci", "state": state });
        let (failing, pending) = (Checks::Failing(vec!["ci".into()]), Checks::Pending(vec!["ci".into()]));
        for (rollup, expected) in [
            (json!([]), Checks::Absent),
            (
                json!([run("COMPLETED", "SUCCESS"), run("COMPLETED", "SKIPPED"), status("SUCCESS")]),
                Checks::Passing,
            ),
            (json!([run("IN_PROGRESS", ""), status("SUCCESS")]), pending.clone()),
            (json!([status("EXPECTED")]), pending),
            (json!([run("QUEUED", ""), run("COMPLETED", "CANCELLED")]), failing.clone()),
            (json!([status("SOMETHING_NEW")]), failing),
        ] {
            assert_eq!(summarize(&serde_json::from_value::<Vec<Check>>(rollup).unwrap()), expected);
        }
    }

    #[test]
    fn a_run_that_a_later_one_has_replaced_does_not_count() {
        let run = |workflow: &str, conclusion: &str, from: u32, to: u32| {
            let time = |minute| format!("2026-01-31T09:0{minute}:00Z");
            json!({
                "name": "ci", "workflowName": workflow, "conclusion": conclusion,
                "status": if conclusion.is_empty() { "QUEUED" } else { "COMPLETED" },
                "startedAt": time(from), "completedAt": time(to),
            })
        };
        let (failing, pending) = (Checks::Failing(vec!["ci".into()]), Checks::Pending(vec!["ci".into()]));
        for (one, other, expected) in [
            (run("CI", "CANCELLED", 1, 3), run("CI", "SUCCESS", 1, 5), &Checks::Passing),
            (run("CI", "FAILURE", 1, 2), run("CI", "SUCCESS", 3, 4), &Checks::Passing),
            (run("CI", "CANCELLED", 1, 2), run("CI", "", 0, 0), &pending),
            (run("CI", "SUCCESS", 1, 2), run("CI", "FAILURE", 3, 4), &failing),
            (run("CI", "SUCCESS", 1, 2), run("CI", "CANCELLED", 3, 4), &failing),
            (run("CI", "FAILURE", 1, 3), run("CI", "SUCCESS", 2, 4), &failing),
            (run("CI", "FAILURE", 1, 2), run("CI", "SKIPPED", 3, 3), &failing),
            (run("CI", "CANCELLED", 1, 2), run("Docs", "SUCCESS", 3, 4), &failing),
            (run("CI", "FAILURE", 2, 1), run("Docs", "SUCCESS", 3, 4), &failing),
        ] {
            for rollup in [json!([one, other]), json!([other, one])] {
                assert_eq!(&summarize(&Vec::<Check>::deserialize(&rollup).unwrap()), expected, "{rollup}");
            }
        }
    }
}
