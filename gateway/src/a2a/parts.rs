//! A message's parts as a request's text and files, and an agent's files as parts.

use hopgate_agent_cards::{
    TaskOptions,
    v1::{A2AError, Artifact, Message, Part, PartContent, Role, error_code},
};
use hopgate_dispatch::{File, Request};
use serde_json::json;

use crate::{directory::Published, error::ApiError, outbound, state::Gateway};

const MOST_PARTS: usize = 256;
/// The endings by which a file in the output folder asks to be another kind of part.
const DATA: &str = ".data.json";
const LINK: &str = ".url";
const MESSAGE: &str = ".message";
const PATCH: &str = "patch";

/// Reads `message`, and fetches the files that it links.
pub(super) async fn request(
    gateway: &Gateway,
    agent: &Published,
    mut message: Message,
) -> Result<Request, ApiError> {
    check(&message)?;
    let options = TaskOptions::of(&message).map_err(|error| {
        ApiError::invalid(format!("`metadata.hopgate` is wrong: {:.300}", error.to_string()))
    })?;
    let mut request = Request::new(&agent.card.name, "");
    (request.repo, request.issue, request.git_ref) = (options.repo, options.issue, options.git_ref);
    (request.model, request.effort, request.options) = (options.model, options.effort, options.options);
    request.skill = options.skill.filter(|skill| !agent.is_general(skill));
    request.hop = options.hop.map(|hop| u32::try_from(hop).unwrap_or(u32::MAX));

    let (mut texts, mut room) = (Vec::new(), gateway.limits.request_size);
    let is_plain = matches!(
        message.parts.as_slice(),
        [Part { content: PartContent::Text(_), filename: None, media_type: None, metadata: None }]
    );
    for part in &mut message.parts {
        let named = part.filename.clone().filter(|name| !name.is_empty());
        let (name, content) = match (&mut part.content, named) {
            (PartContent::Text(text), None) => {
                texts.push(text.clone());
                continue;
            }
            (PartContent::Data(data), None) => {
                texts.push(data.to_string());
                continue;
            }
            (PartContent::Text(text), Some(name)) => (name, text.clone().into_bytes()),
            (PartContent::Data(data), Some(name)) => (name, data.to_string().into_bytes()),
            // The history keeps the file's name, and not a second copy of its bytes.
            (PartContent::Raw(bytes), name) => (name.unwrap_or_default(), std::mem::take(bytes)),
            (PartContent::Url(url), name) => {
                let fetched = Box::pin(fetch(gateway, url, room)).await;
                let (own_name, bytes) = fetched.map_err(|error| {
                    ApiError::invalid(format!("a file's URL cannot be fetched: {error:#}"))
                })?;
                room -= bytes.len();
                (name.unwrap_or(own_name), bytes)
            }
        };
        let guessed = || mime_guess::from_path(&name).first_or_octet_stream().to_string();
        let media_type = part.media_type.clone().unwrap_or_else(guessed);
        request.files.push(File::new(name, media_type, content));
    }
    request.text = texts.join("\n");
    let has_more =
        message.metadata.is_some() || message.extensions.is_some() || message.reference_task_ids.is_some();
    request.message = (has_more || !is_plain).then(|| json!(message));
    (request.message_id, request.context, request.task) =
        (Some(message.message_id), message.context_id, message.task_id);
    Ok(request)
}

fn check(message: &Message) -> Result<(), ApiError> {
    if message.message_id.trim().is_empty() {
        return Err(ApiError::invalid("`message.messageId` is empty; give each message an id of its own"));
    }
    if message.role != Role::User {
        return Err(ApiError::invalid("`message.role` must be `ROLE_USER` (in 0.3, `user`)"));
    }
    if !(1..=MOST_PARTS).contains(&message.parts.len()) {
        return Err(ApiError::invalid(format!("a message needs from 1 to {MOST_PARTS} parts")));
    }
    let mut media_types = message.parts.iter().filter_map(|part| part.media_type.as_deref());
    match media_types
        .find(|name| !name.is_empty() && (name.len() > 255 || name.parse::<mime_guess::Mime>().is_err()))
    {
        Some(name) => Err(A2AError::new(
            error_code::CONTENT_TYPE_NOT_SUPPORTED,
            format!("`{name:.80}` is not a media type"),
        )
        .into()),
        None => Ok(()),
    }
}

/// The file's name in its URL, and its bytes.
async fn fetch(gateway: &Gateway, url: &str, limit: usize) -> anyhow::Result<(String, Vec<u8>)> {
    let url = gateway.outbound.vet(url).await?;
    let last = url.path().rsplit('/').next().unwrap_or_default();
    let name = percent_encoding::percent_decode_str(last).decode_utf8_lossy().into_owned();
    let response = gateway
        .outbound
        .request(reqwest::Method::GET, url)?
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;
    anyhow::ensure!(response.status().is_success(), "its server answered {}", response.status());
    Ok((name, outbound::read(response, limit).await?))
}

/// A file that a task made. Its name's ending can make it data or a link.
pub(super) fn artifact(file: File) -> Artifact {
    let File { name, media_type, content, .. } = file;
    let stem = |ending| name.strip_suffix(ending).filter(|stem| !stem.is_empty());
    let data =
        || Some((stem(DATA)?, Part::data(serde_json::from_slice(crate::body::json(&content).ok()?).ok()?)));
    let link = || {
        let (stem, url) = (stem(LINK)?, str::from_utf8(&content).ok()?.trim());
        url::Url::parse(url).ok().filter(|_| !url.contains(char::is_whitespace))?;
        let guessed = mime_guess::from_path(stem).first_or_octet_stream();
        Some((stem, Part::url(url).with_filename(stem).with_media_type(guessed.essence_str())))
    };
    let (shown, part) = match data().or_else(link) {
        Some((stem, part)) => (stem.to_owned(), part),
        None => {
            // A patch is read as often as it is applied, so it is text unless its bytes forbid that.
            let is_patch = name == PATCH || name.starts_with("submodules/") && media_type == "text/x-diff";
            let is_log = media_type == "text/plain" && hopgate_ledger::is_gateway_artifact(&name);
            let text = (is_patch || is_log).then(|| str::from_utf8(&content).ok().map(Part::text)).flatten();
            (
                name.clone(),
                text.unwrap_or_else(|| Part::raw(content)).with_filename(&name).with_media_type(media_type),
            )
        }
    };
    let artifact_id = if name == PATCH { name } else { format!("file:{name}") };
    Artifact {
        artifact_id,
        name: Some(shown),
        description: None,
        parts: vec![part],
        metadata: None,
        extensions: None,
    }
}

/// The text of a file that asks to be a bare message.
pub(super) fn message_text(file: &File) -> Option<&str> {
    file.name.ends_with(MESSAGE).then(|| str::from_utf8(&file.content).ok()).flatten()
}
