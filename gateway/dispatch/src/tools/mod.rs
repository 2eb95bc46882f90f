//! The tools that agents call. The turn is the identity, and policy sees every call first.

mod ask;
mod servers;

use hopgate_launchers::{Tool, ToolReply, Verdict};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
pub(crate) use servers::Servers;

use crate::{
    Thread,
    core::load_thread,
    forge, memory,
    policy::Proposal,
    request::is_local,
    text,
    turn::{self, TurnHost},
};

/// How much of the thread `read_thread` returns.
const THREAD_SIZE: usize = 256 << 10;

/// `properties` is an object with each argument's JSON Schema.
pub(crate) fn tool(name: &str, description: &str, required: &[&str], properties: Value) -> Tool {
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    Tool::new(
        name.into(),
        description.into(),
        schema.into_iter().map(|(key, value)| (key.into(), value)).collect(),
    )
}

/// The schema of an argument that is a string.
pub(crate) fn string(about: &str) -> Value {
    json!({ "type": "string", "description": about })
}

pub(crate) fn arguments<T: DeserializeOwned>(given: Map<String, Value>) -> Result<T, String> {
    serde_json::from_value(Value::Object(given)).map_err(|error| format!("The arguments are wrong: {error}."))
}

async fn thread(host: &TurnHost) -> Result<Thread, String> {
    let id = host.task.thread.clone();
    host.run.core.read_retrying(move |tx| load_thread(tx, &id)).await.map_err(|error| error.to_string())
}

pub(crate) async fn list(host: &TurnHost) -> Vec<Tool> {
    let core = &host.run.core;
    let mut tools =
        vec![tool("read_thread", "Read what people and agents have said in this thread.", &[], json!({}))];
    tools.extend(ask::tools(host));
    if let Ok(thread) = thread(host).await {
        tools.extend(forge::tools::tools(core, &thread));
        let read_only =
            host.task.terms.read_only || core.agent(&host.task.worker).is_ok_and(|agent| agent.read_only);
        if thread.repo.as_deref().is_some_and(|repo| !is_local(repo))
            && !read_only
            && !host.task.terms.keep_local
        {
            let about = "Ask for this thread's pull request to be merged when your turn is over, with this turn's \
                         changes. A person usually has to approve.";
            tools.push(tool("request_merge", about, &[], json!({})));
        }
    }
    tools.extend(memory::tools(core));
    tools.extend(host.servers.tools(host).await);
    tools
}

pub(crate) async fn call(host: &TurnHost, name: &str, given: Map<String, Value>) -> ToolReply {
    if !list(host).await.iter().any(|tool| tool.name == name) {
        return Err(format!("There is no tool named `{}` for this task.", text::line(name, 100)));
    }
    let summary = format!("Call the tool {name} with {}", Value::Object(given.clone()));
    if let Verdict::Deny(why) =
        host.permit(Proposal::new("tool", json!({ "tool": name, "arguments": given }), summary)).await
    {
        host.refused(format!("The tool {name}: {why}")).await;
        return Err(why);
    }
    let reply = match name {
        "read_thread" => turn::read_thread(&host.run.core, &thread(host).await?, THREAD_SIZE)
            .await
            .map_err(|error| error.to_string()),
        "ask_agent" => ask::agent(host, arguments(given)?).await,
        "ask_caller" => ask::caller(host, arguments(given)?).await,
        "request_merge" => request_merge(host).await,
        _ => match memory::call(host, name, &given).await {
            Some(reply) => reply,
            None => match forge::tools::call(host, name, given.clone()).await {
                Some(reply) => reply,
                None => host.servers.call(host, name, given).await,
            },
        },
    };
    // An operator's server may echo its own key.
    let masker = &host.run.core.masker;
    reply.map(|text| masker.mask(&text)).map_err(|text| masker.mask(&text))
}

async fn request_merge(host: &TurnHost) -> ToolReply {
    let noted = host.write(|_, tx, task| {
        task.next.wants_merge = true;
        Ok(tx.update_task(task)?)
    });
    noted.await.map_err(|error| error.to_string())?;
    Ok("The merge is requested, and is decided when your turn is over. Nothing is merged yet.".into())
}
