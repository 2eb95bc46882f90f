//! One round of the soak: a new thread with one task of each kind, and the check of all that it has mirrored.

use super::model::{Endpoint, text};
use crate::support::*;

pub(super) const MAX_RUNNING: usize = 4;
/// Each is an agent. `cut` is canceled while it answers and `dropped` while it is queued. `slow` has a stalled reader.
pub(super) const KINDS: [&str; 8] =
    ["cut", "short", "long", "slow", "broken", "dropped", "echo", "sandboxed"];

pub(super) fn config(model: &Endpoint) -> String {
    let agent = |name| match name {
        "echo" => "[agents.echo]\n".into(),
        "sandboxed" => scripted(name, "cat"),
        _ => format!("[agents.{name}]\nlauncher = 'chat'\nmodel = 'm'\nbase_url = '{}/{name}'\n", model.url),
    };
    format!("[limits]\nmax_running = {MAX_RUNNING}\n{}", KINDS.map(agent).concat())
}

pub(super) struct Scene {
    pub(super) gateway: Gateway,
    pub(super) forge: Forge,
    pub(super) model: Endpoint,
}

pub(super) struct Round {
    number: usize,
    orders: Vec<Order>,
}

struct Order {
    kind: &'static str,
    agent: Agent,
    id: String,
    /// Its reply, if it completes.
    expected: String,
}

impl Scene {
    /// Queues a round, in which the stalled reader's reply has `slow_bytes`.
    pub(super) async fn send(&self, number: usize, slow_bytes: usize) -> Round {
        let mut orders = Vec::new();
        for kind in KINDS {
            let bytes = match kind {
                "slow" => slow_bytes,
                "long" | "cut" => 12_000,
                "echo" | "sandboxed" => 5_000,
                _ => 100,
            };
            let expected = text(number, bytes);
            let request = match kind {
                "echo" | "sandboxed" => expected.clone(),
                _ => format!("order:{number}:{bytes}"),
            };
            let agent = self.gateway.agent(kind);
            let task = agent.start(Message::new(&request).with("contextId", format!("round-{number}"))).await;
            if kind == "dropped" {
                agent.cancel(task.id()).await.unwrap();
            }
            orders.push(Order { kind, agent, id: task.id().into(), expected });
        }
        Round { number, orders }
    }

    /// Lets a round run, and holds the forge and the stalled stream against the ledger. Says how many were canceled.
    pub(super) async fn finish(&self, Round { number, orders }: Round) -> usize {
        let slow = orders.iter().find(|order| order.kind == "slow").unwrap();
        // This and the cancel are refused if the turn has been let through early.
        let stalled = slow.agent.subscribe(&slow.id).await.ok();
        self.model.let_through(number);
        let mut tasks = Vec::new();
        for order in &orders {
            if order.kind == "cut" {
                self.wait(order, |task| !task.reply().is_empty()).await;
                order.agent.cancel(&order.id).await.ok();
            }
            let task = self.wait(order, Task::is_settled).await;
            match (order.kind, &*task.state()) {
                ("cut" | "dropped", "canceled") => {
                    assert!(order.expected.starts_with(&task.reply()), "{task:?}")
                }
                ("broken", "failed") => assert!(task.reply() == order.expected, "{task:?}"),
                _ => assert!(task.answer() == order.expected, "{task:?}"),
            }
            tasks.push(task);
        }

        let issue = self.forge.issue_of(&slow.agent, &slow.id).await;
        let comments = eventually("the round's comments", async || {
            Some(issue.comments().await).filter(|all| tasks.iter().all(|task| is_mirrored(task, all)))
        })
        .await;
        for task in &tasks {
            let request = task.0["history"][0]["parts"][0]["text"].as_str().unwrap();
            self.check(marked(&comments, "status", task), request).await;
            if has_run(task) {
                self.check(marked(&comments, "reply", task), &task.reply()).await;
            }
        }
        if let Some(stream) = stalled {
            assert!(
                stream.finish().await.reply() == slow.expected,
                "the stalled stream of {} differs",
                slow.id
            );
        }
        tasks.iter().filter(|task| task.state() == "canceled").count()
    }

    async fn wait(&self, order: &Order, holds: impl Fn(&Task) -> bool) -> Task {
        eventually(&format!("the task {} of `{}`", order.id, order.kind), async || {
            let is_full = self.model.held() == MAX_RUNNING;
            let task = Some(order.agent.get(&order.id).await).filter(|task| holds(task) || task.is_settled());
            // A task that has lent its place during a freeze needs one back from the later rounds.
            if task.is_none() && is_full {
                self.model.let_one_through();
            }
            task
        })
        .await
    }

    /// Checks that there is one comment, and that it or its attachment has all of `text`.
    async fn check(&self, comments: Vec<&Comment>, text: &str) {
        let [comment] = comments[..] else { panic!("{} comments for one text", comments.len()) };
        let mut shown = text;
        if let Some(address) = comment.json["assets"][0]["browser_download_url"].as_str() {
            let download = http().get(address).bearer_auth(self.forge.token("alice")).send().await.unwrap();
            assert!(
                download.text().await.unwrap().trim() == text,
                "the file of comment {} differs",
                comment.id
            );
            shown = text.split_at(text.floor_char_boundary(30_000)).0;
        }
        assert!(comment.body.contains(shown) && !comment.body.contains('\u{fffd}'), "{:.3000}", comment.body);
    }
}

fn has_run(task: &Task) -> bool {
    !task.meta("usage").is_null()
}

fn marked<'a>(comments: &'a [Comment], kind: &str, task: &Task) -> Vec<&'a Comment> {
    let marker = format!("<!-- hopgate:{kind}:{} -->", task.id());
    comments.iter().filter(|comment| comment.body.starts_with(&marker)).collect()
}

/// Whether the forge has the task's last state, and its reply with any attachment.
fn is_mirrored(task: &Task, comments: &[Comment]) -> bool {
    let is_final = |status: &&Comment| status.body.contains(&format!(": **{}", task.state()));
    let is_whole =
        |reply: &&Comment| !reply.body.contains("*Cut here.") || reply.json["assets"][0].is_object();
    marked(comments, "status", task).iter().any(is_final)
        && (!has_run(task) || marked(comments, "reply", task).iter().any(is_whole))
}
