//! Publishes an OpenAI-compatible endpoint as an agent. It has no tools and no session: the thread is its history.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use eventsource_stream::Eventsource;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Method, header};
use reqwest::Request;
use serde_json::{Value, json};

use crate::{
    AgentSpec, Ending, Event, Events, Failure, Host, ModelCall, Needs, Runner, Turn, Usage,
    cli::too_much_output,
    endpoint::{Endpoint, Rejection},
    events::{self, EventSender},
    readers::Fields,
    trouble::Trouble,
    watch::Watch,
};

pub(crate) struct Chat(pub(crate) Arc<AgentSpec>);

impl Runner for Chat {
    fn needs(&self) -> Needs {
        Needs { history: true, ..Needs::default() }
    }

    fn run(&self, turn: Turn, _host: Arc<dyn Host>) -> Events {
        let agent = self.0.clone();
        events::spawn(&turn.cancel.clone(), |sender, cancel| async move {
            let (watch, mut call) = (Watch::new(), None);
            let ending = tokio::select! {
                () = cancel.cancelled() => Ending::Canceled,
                failure = watch.expired(&agent) => Ending::Failed(failure),
                outcome = complete_chat(&agent, &turn, &watch, &sender, &mut call) => outcome.map_or_else(Ending::Failed, |()| Ending::Done),
            };
            if let Some(call) = call {
                sender.send(Event::ModelCall(Box::new(call.ended()))).await;
            }
            ending
        })
    }
}

async fn complete_chat(
    agent: &AgentSpec,
    turn: &Turn,
    watch: &Watch,
    sender: &EventSender,
    call: &mut Option<ModelCall>,
) -> Result<(), Failure> {
    let fail = |message: &str| Trouble::plain(message).into_failure(agent);
    let endpoint = Endpoint::of(agent).ok_or_else(|| fail("the agent has no `base_url`"))?;
    let request = request(&endpoint, agent, turn)
        .ok_or_else(|| fail("the agent's `base_url` or `api_key` is not usable"))?;
    *call = turn.reports_model_calls.then(|| ModelCall::begin(request.url())).flatten();
    call.iter_mut().for_each(|call| call.read_request(&request));
    let response = endpoint.send(request, |_| watch.active()).await;
    if let Some(call) = call {
        call.error = Some(response.as_ref().map_or_else(Rejection::word, |_| "incomplete".into()));
    }
    let response = response.map_err(|rejection| rejection.trouble.into_failure(agent))?;

    // Some servers ignore `stream` and send the whole completion, which is then the only event.
    let whole = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let size = AtomicU64::new(0);
    let over = || size.load(Ordering::Relaxed) > agent.limits.output_size;
    let bytes = response.bytes_stream().map_err(drop).map(|chunk| {
        size.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len() as u64), Ordering::Relaxed);
        if over() { Err(()) } else { chunk }
    });
    let mut completions = if whole {
        let body = bytes.map_ok(Vec::from).try_concat();
        futures::stream::once(body).map_ok(|body| String::from_utf8_lossy(&body).into_owned()).boxed()
    } else {
        bytes.eventsource().map_ok(|event| event.data).map_err(drop).boxed()
    };

    let (mut answered, mut finished) = (false, whole);
    while let Some(data) = completions.next().await {
        let data =
            data.map_err(
                |()| if over() { too_much_output(agent) } else { fail("the model's answer broke off") },
            )?;
        watch.active();
        if data.trim() == "[DONE]" {
            finished = true;
            break;
        }
        let completion: Value = serde_json::from_str(&data).unwrap_or_default();
        if let Some(error) = completion.text("/error/message").or(completion.text("/error")) {
            return Err(Trouble::from_words(&endpoint.mask(error)).into_failure(agent));
        }
        if let Some(text) =
            completion.text("/choices/0/delta/content").or(completion.text("/choices/0/message/content"))
        {
            answered = true;
            sender.send(Event::Text(text.to_owned())).await;
        }
        if completion.at("/usage").is_object() {
            let used = usage(completion.at("/usage"));
            call.iter_mut().for_each(|call| call.usage = Some(used));
            sender.send(Event::Usage(used)).await;
        }
        call.iter_mut().for_each(|call| call.read_answer(&completion));
        let reason = completion.text("/choices/0/finish_reason");
        finished |= reason.is_some();
        if reason == Some("length") {
            sender.send(Event::Note("The model stopped at its limit of tokens.".into())).await;
        }
    }
    match (answered, finished) {
        (true, true) => {
            call.iter_mut().for_each(|call| call.error = None);
            Ok(())
        }
        (true, false) => Err(fail("the model's answer broke off")),
        (false, _) => Err(fail("the model's server sent no answer; is `base_url` an OpenAI-compatible API?")),
    }
}

fn request(endpoint: &Endpoint, agent: &AgentSpec, turn: &Turn) -> Option<Request> {
    let mut body =
        json!({"messages": messages(turn), "stream": true, "stream_options": {"include_usage": true}});
    for (key, ours, theirs) in
        [("model", &agent.model, &turn.model), ("reasoning_effort", &agent.effort, &turn.effort)]
    {
        if let Some(value) = theirs.as_ref().or(ours.as_ref()) {
            body.as_object_mut()?.insert(key.into(), value.as_str().into());
        }
    }
    let mut request = Request::new(Method::POST, endpoint.url("/chat/completions", None)?);
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Some(key) = endpoint.key() {
        request.headers_mut().insert(header::AUTHORIZATION, format!("Bearer {key}").parse().ok()?);
    }
    *request.body_mut() = Some(body.to_string().into());
    Some(request)
}

/// Neighbours of one role are joined, because many chat templates insist that roles alternate.
fn messages(turn: &Turn) -> Vec<Value> {
    let earlier = turn.history.iter().map(|remark| {
        if remark.own {
            ("assistant", remark.text.clone())
        } else {
            ("user", format!("{}: {}", remark.author, remark.text))
        }
    });
    let instructions = Some(("system", turn.briefing.clone())).filter(|(_, text)| !text.is_empty());
    let mut joined = Vec::from_iter(instructions);
    for (role, text) in
        earlier.skip_while(|(role, _)| *role == "assistant").chain([("user", turn.request.clone())])
    {
        match joined.last_mut() {
            Some((last, content)) if *last == role => content.extend(["\n\n", &text]),
            _ => joined.push((role, text)),
        }
    }
    joined.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: usage.count("/prompt_tokens"),
        cached_tokens: usage.count("/prompt_tokens_details/cached_tokens"),
        output_tokens: usage.count("/completion_tokens"),
        cost_usd: usage.at("/cost").as_f64(),
    }
}
