//! After a storm: holds the ledger, the witness and the forge against what callers were told.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::{
    through,
    witness::{Witness, hop_of, step_in},
};
use crate::support::*;

const HOP_CAP: u64 = 3;

/// What the gateway took on, or showed, during the storm.
#[derive(Default)]
pub struct Promises {
    /// Steps sent over A2A, each with the task id that came back.
    pub acknowledged: Vec<(String, String)>,
    /// Steps written on the forge.
    pub mentioned: Vec<String>,
    /// Tasks as they were seen after they had settled.
    pub settled: Vec<Task>,
}

/// Every task, or `None` while the node cannot tell.
pub async fn tasks(node: &Gateway) -> Option<Vec<Task>> {
    let mut all = BTreeMap::new();
    for agent in ["a", "b"] {
        let mut token = json!("");
        loop {
            let page = through(node, agent)
                .call("ListTasks", json!({"pageSize": 100, "pageToken": token}))
                .await
                .ok()?;
            let tasks = page["tasks"].as_array()?.iter().cloned().map(Task);
            all.extend(tasks.map(|task| (task.id().to_owned(), task)));
            token = page["nextPageToken"].clone();
            if token == "" {
                break;
            }
        }
    }
    Some(all.into_values().collect())
}

fn step_of(task: &Task) -> &str {
    step_in(task.0["history"][0]["parts"][0]["text"].as_str().unwrap())
}

/// The step that must follow this task: a completed turn of a loop has summoned the next hop.
fn next_step(task: &Task) -> Option<String> {
    let (job, _) = step_of(task).split_once('.')?;
    (job.starts_with("loop-") && task.outcome() == "ok")
        .then(|| format!("{job}.{}", hop_of(step_of(task)) + 1))
}

pub async fn check(promises: &Promises, node: &Gateway, forge: &Forge, witness: &Witness) {
    let tasks = eventually("every step to have a settled task", async || {
        let tasks = tasks(node).await?;
        let steps: Vec<_> = tasks.iter().map(step_of).collect();
        let asked = promises.acknowledged.iter().map(|(step, _)| step).chain(&promises.mentioned).cloned();
        let complete =
            asked.chain(tasks.iter().filter_map(next_step)).all(|step| steps.contains(&step.as_str()));
        (complete && tasks.iter().all(Task::is_settled)).then_some(tasks)
    })
    .await;
    check_comments(&tasks, forge).await;
    check_runs(&self::tasks(node).await.unwrap(), promises, witness);
    let verdict = node.cli(&["audit", "verify"]).await.ok();

    let mut outcomes = BTreeMap::<_, usize>::new();
    tasks.iter().for_each(|task| *outcomes.entry(task.outcome()).or_default() += 1);
    let (sent, mentioned) = (promises.acknowledged.len(), promises.mentioned.len());
    println!("{sent} messages and {mentioned} mentions made {} tasks: {outcomes:?}\n{verdict}", tasks.len());
    assert!(outcomes.contains_key("hop-cap"), "no loop reached the cap: {outcomes:?}");
}

fn check_runs(tasks: &[Task], promises: &Promises, witness: &Witness) {
    let runs = witness.runs();
    let mut by_step = HashMap::new();
    for task in tasks {
        let step = step_of(task);
        assert!(by_step.insert(step, task).is_none(), "{step} has two tasks");
        let count = runs.get(step).map_or(0, Vec::len);
        let allowed = match task.outcome() {
            "ok" => 1..=1,
            "interrupted" => 0..=1,
            "hop-cap" => 0..=0,
            _ => panic!("{step} ended in a way that no fault explains: {task:?}"),
        };
        assert!(allowed.contains(&count), "{step} ran {count} times: {task:?}");
    }
    for step in runs.keys() {
        assert!(by_step.contains_key(step.as_str()), "{step} ran without a task");
        assert!(hop_of(step) <= HOP_CAP, "{step} ran past the hop cap");
    }
    for (step, id) in &promises.acknowledged {
        assert_eq!(by_step[step.as_str()].id(), id, "the id of {step}");
    }
    for seen in &promises.settled {
        assert_eq!(
            by_step[step_of(seen)].outcome(),
            seen.outcome(),
            "{} changed after it had settled",
            step_of(seen)
        );
    }
}

/// How often each marker, such as `reply:TASK`, starts a comment or an issue.
async fn markers(forge: &Forge) -> HashMap<String, usize> {
    let mut posts = Vec::new();
    for repo in [&forge.repo, &forge.audit_repo] {
        posts.extend(forge.get(&format!("/repos/{repo}/issues/comments")).await.as_array().unwrap().clone());
        for page in 1.. {
            let issues = forge.get(&format!("/repos/{repo}/issues?state=all&limit=50&page={page}")).await;
            match issues.as_array().unwrap().as_slice() {
                [] => break,
                issues => posts.extend_from_slice(issues),
            }
        }
    }
    let mut counts = HashMap::new();
    for post in &posts {
        let marked = post["body"].as_str().unwrap().strip_prefix("<!-- hopgate:");
        if let Some((marker, _)) = marked.and_then(|rest| rest.split_once(" -->")) {
            *counts.entry(marker.to_owned()).or_default() += 1;
        }
    }
    counts
}

async fn check_comments(tasks: &[Task], forge: &Forge) {
    let statuses = tasks.iter().map(|task| format!("status:{}", task.id()));
    let replies =
        tasks.iter().filter(|task| task.outcome() != "hop-cap").map(|task| format!("reply:{}", task.id()));
    let expected: Vec<_> = statuses.chain(replies).collect();

    // A write that was slow inside Gitea can land after its retry, and a later poll takes it back.
    let found = eventually("every task's comments, each once", async || {
        let found = markers(forge).await;
        if let Some((marker, count)) = found.iter().find(|(_, count)| **count > 1) {
            println!("{marker} is there {count} times");
            return None;
        }
        expected.iter().all(|marker| found.contains_key(marker)).then_some(found)
    })
    .await;
    for marker in found.keys() {
        let is_of_a_task = marker.starts_with("status:") || marker.starts_with("reply:");
        assert!(!is_of_a_task || expected.contains(marker), "{marker} should not have been posted");
    }
}
