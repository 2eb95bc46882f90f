//! Cuts a stream's items so that no event is larger than clients accept.
//!
//! Joined by the rules of `append`, the pieces are the same artifact. Sizes are estimated from above,
//! so that a small item, the usual case, is not serialised twice.

use crate::v1::{
    Artifact, Message, Part, PartContent, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};

/// The most bytes in one event: the JavaScript client refuses more.
pub const EVENT_SIZE: usize = 4 << 20;
/// What the parts of one event may weigh. The rest is room for ids, metadata and the envelope.
const PARTS_SIZE: usize = EVENT_SIZE - (512 << 10);
/// JSON writes a control character in six bytes.
const WORST_ESCAPE: usize = 6;
const PIECE: usize = PARTS_SIZE / (WORST_ESCAPE + 1);
/// Allows for the keys, ids and names around each part.
const PART_FRAME: usize = 1024;

/// `item` as one or more items, each under [`EVENT_SIZE`].
pub fn split(item: StreamResponse) -> Vec<StreamResponse> {
    match item {
        StreamResponse::Task(task) if task_weight(&task) > PARTS_SIZE => split_task(task),
        StreamResponse::ArtifactUpdate(update) if weight(&update.artifact.parts) > PARTS_SIZE => {
            split_update(update)
        }
        StreamResponse::StatusUpdate(mut update) => {
            shorten(&mut update.status);
            vec![StreamResponse::StatusUpdate(update)]
        }
        small
        @ (StreamResponse::Task(_) | StreamResponse::Message(_) | StreamResponse::ArtifactUpdate(_)) => {
            vec![small]
        }
    }
}

/// The task without history and artifacts, then the artifacts, then the status if it ends the stream.
fn split_task(mut task: Task) -> Vec<StreamResponse> {
    let (task_id, context_id) = (task.id.clone(), task.context_id.clone());
    let artifacts = task.artifacts.take().unwrap_or_default();
    task.history = None;
    shorten(&mut task.status);
    let running = matches!(task.status.state, TaskState::Submitted | TaskState::Working);
    let last = (!running && !artifacts.is_empty()).then(|| {
        let working =
            TaskStatus { state: TaskState::Working, message: None, timestamp: task.status.timestamp };
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: task_id.clone(),
            context_id: context_id.clone(),
            status: std::mem::replace(&mut task.status, working),
            metadata: task.metadata.clone(),
        })
    });
    let updates = artifacts.into_iter().flat_map(|artifact| {
        split_update(TaskArtifactUpdateEvent {
            task_id: task_id.clone(),
            context_id: context_id.clone(),
            artifact,
            append: None,
            last_chunk: (!running).then_some(true),
            metadata: None,
        })
    });
    std::iter::once(StreamResponse::Task(task)).chain(updates).chain(last).collect()
}

fn split_update(mut update: TaskArtifactUpdateEvent) -> Vec<StreamResponse> {
    let pieces: Vec<Part> = std::mem::take(&mut update.artifact.parts).into_iter().flat_map(cut).collect();
    let count = pieces.len();
    let piece = |(index, part)| TaskArtifactUpdateEvent {
        artifact: Artifact { parts: vec![part], ..update.artifact.clone() },
        append: if index == 0 { update.append } else { Some(true) },
        last_chunk: update.last_chunk.filter(|_| index + 1 == count),
        ..update.clone()
    };
    pieces.into_iter().enumerate().map(piece).map(StreamResponse::ArtifactUpdate).collect()
}

fn cut(part: Part) -> Vec<Part> {
    if weight(std::slice::from_ref(&part)) <= PARTS_SIZE {
        return vec![part];
    }
    let Part { content, filename, media_type, metadata } = part;
    let bytes =
        |bytes: &[u8]| bytes.chunks(PIECE * 4).map(|piece| PartContent::Raw(piece.to_vec())).collect();
    let contents: Vec<PartContent> = match content {
        PartContent::Text(text) | PartContent::Url(text) => {
            let mut rest = text.as_str();
            let pieces = std::iter::from_fn(|| {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE));
                rest = after;
                (!piece.is_empty()).then(|| PartContent::Text(piece.to_owned()))
            });
            pieces.collect()
        }
        PartContent::Raw(raw) => bytes(&raw),
        PartContent::Data(data) => bytes(data.to_string().as_bytes()),
    };
    let part = |content| Part {
        content,
        filename: filename.clone(),
        media_type: media_type.clone(),
        metadata: metadata.clone(),
    };
    contents.into_iter().map(part).collect()
}

/// A status cannot be appended to, so one that is too long keeps its first piece.
fn shorten(status: &mut TaskStatus) {
    if let Some(message) = status.message.as_mut().filter(|message| weight(&message.parts) > PARTS_SIZE) {
        message.parts = message.parts.drain(..).flat_map(cut).take(1).collect();
    }
}

fn task_weight(task: &Task) -> usize {
    let message = |message: &Message| {
        let extras = (&message.metadata, &message.extensions, &message.reference_task_ids);
        weight(&message.parts) + serde_json::to_vec(&extras).map_or(0, |json| json.len())
    };
    let messages = task.history.iter().flatten().chain(&task.status.message).map(message);
    messages.chain(task.artifacts.iter().flatten().map(|artifact| weight(&artifact.parts))).sum()
}

fn weight(parts: &[Part]) -> usize {
    let text = |text: &str| {
        text.bytes()
            .map(|byte| if byte < b' ' || byte == b'"' || byte == b'\\' { WORST_ESCAPE } else { 1 })
            .sum()
    };
    let part = |part: &Part| {
        let content: usize = match &part.content {
            PartContent::Text(content) | PartContent::Url(content) => text(content),
            PartContent::Raw(raw) => raw.len().div_ceil(3) * 4,
            PartContent::Data(data) => data.to_string().len(),
        };
        let labels: usize = part.filename.iter().chain(&part.media_type).map(|label| text(label)).sum();
        let metadata =
            part.metadata.as_ref().map_or(0, |metadata| serde_json::json!(metadata).to_string().len());
        content + labels + metadata + PART_FRAME
    };
    parts.iter().map(part).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_large_finished_task_arrives_whole_in_small_events_and_ends_last() {
        let text = "é\u{1}\"".repeat(400_000);
        let file = vec![7; 5 << 20];
        let mut task: Task = serde_json::from_value(json!({
            "id": "t", "contextId": "c", "status": { "state": "TASK_STATE_COMPLETED" },
            "artifacts": [{ "artifactId": "reply", "parts": [{ "text": text }] }, { "artifactId": "file", "parts": [] }],
        }))
        .unwrap();
        task.artifacts.as_mut().unwrap()[1].parts.push(Part::raw(file.clone()));

        let items = split(StreamResponse::Task(task));

        let (mut seen_text, mut seen_file) = (String::new(), Vec::new());
        for item in &items {
            assert!(serde_json::to_vec(item).unwrap().len() < EVENT_SIZE);
            let StreamResponse::ArtifactUpdate(update) = item else { continue };
            match &update.artifact.parts[0].content {
                PartContent::Text(piece) => {
                    assert_eq!(update.append == Some(true), !seen_text.is_empty());
                    seen_text.push_str(piece);
                }
                PartContent::Raw(piece) => seen_file.extend_from_slice(piece),
                other @ (PartContent::Url(_) | PartContent::Data(_)) => panic!("{other:?}"),
            }
        }
        assert!(seen_text == text && seen_file == file);
        assert!(matches!(&items[0], StreamResponse::Task(task) if task.status.state == TaskState::Working));
        assert!(
            matches!(items.last(), Some(StreamResponse::StatusUpdate(last)) if last.status.state.is_terminal())
        );
    }
}
