//! `ask_agent` and `ask_caller`: the tools that wait, without holding a slot in the scheduler.

use hopgate_launchers::{Tool, ToolReply};
use hopgate_ledger::{Door, Outcome, Task, Tx};
use hopgate_tasks::{
    Error, Request, Result,
    admission::{Origin, admit},
    rights,
    rows::{load_task, load_thread},
    text,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    live_turn::LiveTurn,
    runtime::placement,
    tool_schema::{string, tool},
};

const LONGEST_ANSWER: usize = 256 << 10;

#[derive(Deserialize)]
pub(super) struct AskAgent {
    agent: String,
    text: String,
}

#[derive(Deserialize)]
pub(super) struct AskCaller {
    text: String,
}

pub(super) fn tools(turn: &LiveTurn) -> [Tool; 2] {
    let config = turn.store.config();
    let names = config.agents.iter().filter(|agent| agent.listed).map(|agent| &*agent.name);
    let others: Vec<_> = names
        .filter(|name| *name != turn.task.worker && rights::may_use_agent(&turn.task.terms.caller, name))
        .collect();
    [
        tool(
            "ask_agent",
            "Give another agent a task in this thread and wait for its answer. It does not see this turn's changes to \
             files. Each use is a hop, and hops are capped.",
            &["agent", "text"],
            json!({
                "agent": string(&format!("One of: {}", others.join(", "))),
                "text": string("The task, or your answer to its question"),
            }),
        ),
        tool(
            "ask_caller",
            "Ask whoever gave you this task a question, and wait for the answer. Use it only when you cannot go on.",
            &["text"],
            json!({ "text": string("The question") }),
        ),
    ]
}

pub(super) async fn caller(turn: &LiveTurn, AskCaller { text }: AskCaller) -> ToolReply {
    if text.trim().is_empty() {
        return Err("The question is empty.".into());
    }
    turn.ask_caller(text).await.map_err(|error| error.to_string())
}

pub(super) async fn agent(turn: &LiveTurn, AskAgent { agent, text }: AskAgent) -> ToolReply {
    let name = turn
        .store
        .config()
        .agent(agent.trim().trim_start_matches('@'))
        .map_err(|error| error.to_string())?
        .name
        .clone();
    if name == turn.task.worker {
        return Err("An agent cannot ask itself.".into());
    }
    let lane = (turn.task.thread.clone(), name.clone());
    // The wait is claimed before the task is made, so a refused ask leaves nothing behind.
    match turn
        .run
        .without_slot(Some(lane), turn.over.run_until_cancelled(ask(turn, name.clone(), text)))
        .await
    {
        None => Err(waits_for_you(&name)),
        Some(None) => Err("The turn is over.".into()),
        Some(Some(asked)) => asked.map_err(|error| error.to_string())?,
    }
}

fn waits_for_you(agent: &str) -> String {
    format!("`{agent}` is itself waiting for you in this thread, so it cannot be asked.")
}

async fn ask(turn: &LiveTurn, agent: String, text: String) -> Result<ToolReply> {
    let admitted = turn.write(move |rules, tx, task| {
        if placement::waits_for(tx, &agent, task)? {
            return Err(Error::WrongState(waits_for_you(&agent)));
        }
        let mut request = Request::new(&agent, text);
        request.door = Door::Tool;
        let asks_back = |child: &Task| child.agent == agent && child.outcome == Some(Outcome::Question);
        request.task = tx.open_children(&task.id)?.into_iter().find(asks_back).map(|child| child.id);
        let child = admit(
            rules,
            tx,
            request.checked(&rules.masker)?,
            Origin::hop(task, load_thread(tx, &task.thread)?),
        )?;
        Ok((tx.last_event(&child.id)?, child))
    });
    let (seq, child) = admitted.await?;
    let returns = |outcome: Option<Outcome>| outcome.is_some_and(|outcome| outcome != Outcome::Approval);
    if !returns(child.outcome) && !turn.streams.until(&child.id, seq, |status| returns(status.outcome)).await
    {
        return Err(Error::Unavailable("the gateway is stopping".into()));
    }
    turn.store.read_retrying(move |tx| answer(tx, &child.id, seq)).await
}

fn answer(tx: &Tx, child: &str, after: u64) -> Result<ToolReply> {
    let (child, reply) =
        (load_task(tx, child)?, text::cut(&tx.reply(child, after, u64::MAX)?, LONGEST_ANSWER));
    let (agent, note) = (&child.worker, &child.note);
    Ok(match child.outcome {
        Some(Outcome::Ok) => Ok(reply),
        Some(Outcome::Question) => {
            Ok(format!("{reply}\n\n`{agent}` asks: {note}\nAnswer with ask_agent.").trim().into())
        }
        Some(Outcome::HopCap) => Err(format!(
            "Your ask is held at the hop cap until a person releases it, so `{agent}` will not answer in this turn."
        )),
        _ => Err(format!("The task for `{agent}` is {}. {note}\n{reply}", child.state).trim().into()),
    })
}
