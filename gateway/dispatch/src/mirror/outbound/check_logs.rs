//! Posts a check's results on a pull request, from the system account and with the logs attached or quoted.

use hopgate_forge_mirror::render::{code, fenced, log_excerpt};
use hopgate_forge_mirror::{Marker, render::Rendered};
use hopgate_ledger::{Event, File};

use super::poster::Poster;
use crate::{forge::Fallible, mirror::check_text};

/// Of each log that is quoted.
const LONGEST_EXCERPT: usize = 6_000;

/// `thread` is the one that the commit was checked in.
pub(super) async fn deliver(poster: &Poster<'_>, thread: &str, commit: &str) -> Fallible<()> {
    let (thread, id) = (thread.to_owned(), commit.to_owned());
    let read = poster.mirror.store.read(move |tx| {
        let Some(record) = tx.check(&thread, &id)? else { return Ok(None) };
        let mut files = Vec::new();
        for event in record.runs.iter().map(|run| run.log_event).chain(record.files.iter().copied()) {
            if let Some(Event::Artifact(file)) =
                tx.files_and_notes(&record.task, event.saturating_sub(1), event)?.pop()
            {
                files.push(file);
            }
        }
        Ok(Some((record, files)))
    });
    let Some((record, files)) = read.await? else { return Ok(()) };
    let marker = Marker::new("check", &format!("{}:{commit}", record.task));
    if !poster.mirror.forge.kind().has_attachments() {
        let mut report = check_text::report(&record);
        for log in files.iter().take(record.runs.len()).filter(|log| !log.content.is_empty()) {
            let mask = |text: &str| poster.mirror.store.mask(text);
            let excerpt = log_excerpt(&String::from_utf8_lossy(&log.content), LONGEST_EXCERPT, mask);
            report += &format!("\n\nFrom {}:\n\n{}", code(&log.name), fenced("text", &excerpt));
        }
        if !files.is_empty() {
            let names = Vec::from_iter(files.iter().map(|file| code(&file.name))).join(", ");
            report += &format!("\n\n`hopgate tasks files {}` fetches the whole files: {names}.", record.task);
        }
        return poster.post(&marker, None, |_| Rendered::notice(&marker, &report)).await;
    }
    let render = |_: Option<&str>| Rendered::notice(&marker, &check_text::report(&record));
    let Some(posted) = poster.post_text(&marker, None, render).await? else { return Ok(()) };
    for file in &files {
        let name = attachment_name(file);
        if posted.comment.assets.iter().all(|there| there.name != name) {
            posted.account.attach(&poster.item, posted.comment.id, &name, &file.content).await?;
        }
    }
    Ok(())
}

/// The forge judges a file by its ending.
fn attachment_name(file: &File) -> String {
    let lacks_ending = file.media_type.ends_with("json") && !file.name.contains('.');
    format!("{}{}", file.name, if lacks_ending { ".json" } else { "" })
}
