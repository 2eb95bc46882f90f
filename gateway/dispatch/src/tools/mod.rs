//! The tools that agents call. The turn is the identity, and policy sees every call first.

mod ask;
mod servers;

use std::sync::Arc;

use async_trait::async_trait;
use hopgate_launchers::{Action, Host, Tool, ToolReply, Verdict};
use hopgate_ledger::Thread;
use hopgate_tasks::{policy::Proposal, rows::load_thread, text};
use serde_json::{Map, Value, json};

use self::servers::Servers;
use crate::{
    live_turn::LiveTurn,
    memory::{self, Memory},
    mirror,
    tool_schema::{arguments, tool},
    transcript,
};

/// How much of the thread `read_thread` returns.
const THREAD_SIZE: usize = 256 << 10;

/// The host of an agent's turn: a [`LiveTurn`] with tools.
pub(crate) struct Toolbox {
    turn: LiveTurn,
    memory: Arc<Memory>,
    servers: Servers,
}

impl Toolbox {
    pub(crate) fn new(turn: LiveTurn, memory: Arc<Memory>) -> Self {
        Self { turn, memory, servers: Servers::default() }
    }
}

#[async_trait]
impl Host for Toolbox {
    async fn decide(&self, action: Action) -> Verdict {
        self.turn.decide(action).await
    }

    fn decides_commands(&self) -> bool {
        self.turn.decides_commands()
    }

    async fn tools(&self) -> Vec<Tool> {
        let (turn, config) = (&self.turn, self.turn.store.config());
        let mut tools = vec![tool(
            "read_thread",
            "Read what people and agents have said in this thread.",
            &[],
            json!({}),
        )];
        tools.extend(ask::tools(turn));
        if let Ok(thread) = thread(turn).await {
            tools.extend(mirror::tools::tools(&config, &thread));
            let read_only = turn.task.terms.read_only
                || config.agent(&turn.task.worker).is_ok_and(|agent| agent.read_only);
            if thread.forge_repo().is_some() && !read_only && !turn.task.terms.keep_local {
                let about = "Ask for this thread's pull request to be merged when your turn is over, with this turn's \
                         changes. A person usually has to approve.";
                tools.push(tool("request_merge", about, &[], json!({})));
            }
        }
        tools.extend(memory::tools(&config));
        if turn.task.terms.is_entry {
            tools.retain(|tool| ENTRY_TOOLS.contains(&&*tool.name));
        }
        tools.extend(self.servers.tools(turn).await);
        tools
    }

    async fn call_tool(&self, name: &str, given: Map<String, Value>) -> ToolReply {
        let turn = &self.turn;
        if !self.tools().await.iter().any(|tool| tool.name == name) {
            return Err(format!("There is no tool named `{}` for this task.", text::line(name, 100)));
        }
        let summary = format!("Call the tool {name} with {}", Value::Object(given.clone()));
        if let Verdict::Deny(why) =
            turn.permit(Proposal::new("tool", json!({ "tool": name, "arguments": given }), summary)).await
        {
            turn.refused(format!("The tool {name}: {why}")).await;
            return Err(why);
        }
        let reply = match name {
            "read_thread" => read_thread(turn).await,
            "ask_agent" => ask::agent(turn, arguments(given)?).await,
            "ask_caller" => ask::caller(turn, arguments(given)?).await,
            "request_merge" => request_merge(turn).await,
            _ => match memory::call(&self.memory, turn, name, &given).await {
                Some(reply) => reply,
                None => match mirror::tools::call(turn, name, given.clone()).await {
                    Some(reply) => reply,
                    None => self.servers.call(turn, name, given).await,
                },
            },
        };
        // An operator's server may echo its own key.

        reply.map(|text| turn.store.mask(&text)).map_err(|text| turn.store.mask(&text))
    }
}

async fn thread(turn: &LiveTurn) -> Result<Thread, String> {
    let id = turn.task.thread.clone();
    turn.store.read_retrying(move |tx| load_thread(tx, &id)).await.map_err(|error| error.to_string())
}

/// The issue and all that was said.
async fn read_thread(turn: &LiveTurn) -> ToolReply {
    let issue = mirror::brief(&turn.store, &turn.task, &thread(turn).await?, true).await;
    let id = turn.task.thread.clone();
    let read = turn.store.read_retrying(move |tx| transcript::read(tx, &id, 0, THREAD_SIZE, |_| true));
    let (said, cut_short) = read.await.map_err(|error| error.to_string())?;
    Ok(format!("{issue}\n\n{}", transcript::render(&said, cut_short, true)).trim().into())
}

async fn request_merge(turn: &LiveTurn) -> ToolReply {
    let noted = turn.write(|_, tx, task| {
        task.next.wants_merge = true;
        Ok(tx.update_task(task)?)
    });
    noted.await.map_err(|error| error.to_string())?;
    Ok("The merge is requested, and is decided when your turn is over. Nothing is merged yet.".into())
}

/// All that a contest's entry gets of the gateway's tools. The others could pass its work on, or start a task that
/// works on the thread's branch.
const ENTRY_TOOLS: [&str; 7] = [
    "read_thread",
    "read_issue",
    "read_pull_request",
    "read_checks",
    "ask_caller",
    "memory_search",
    "memory_facts",
];
