//! Gathers the files for a turn's `/input`, and picks the pictures that its session has not seen.

use hopgate_forge_mirror::render::code;
use hopgate_ledger::{Door, File, Task, Topic, Tx};
use hopgate_tasks::{
    Result, Rules,
    mask::{Screened, WHY_WITHHELD},
    request::name_files,
    rows::{load_task, load_thread},
    text,
};

use super::{launch::Launch, notes::announce};
use crate::{mirror::Mirror, runtime::Run, settings::Agent, store::Store};

/// How many files of a thread's earlier requests a turn gets.
const MOST_KEPT: u32 = 64;

#[derive(Default)]
pub(super) struct Inputs {
    /// The request's, those of earlier requests, then the thread's attachments, each with a name of its own.
    pub(super) files: Vec<File>,
    /// The names of those that are new to the agent's session.
    pub(super) unseen: Vec<String>,
    /// What the briefing says of them.
    pub(super) description: String,
}

pub(super) async fn gather(store: &Store, run: &Run, agent: &Agent, launch: &Launch) -> Result<Inputs> {
    let mut files: Vec<File> = launch.requests.iter().flat_map(|asked| asked.files.clone()).collect();
    let (is_cold, sent) = (launch.session.is_none(), files.len());
    let earlier =
        if is_cold { 0 } else { sent - launch.requests.last().map_or(0, |asked| asked.files.len()) };
    let mut is_unseen: Vec<bool> = (0..sent).map(|index| index >= earlier).collect();
    let (mut origins, mut left_out) = (Vec::new(), Vec::new());

    // What was sent for this gateway's agents does not go on to another gateway unasked.
    let mut earlier_left_out = Vec::new();
    if launch.task.audit_seq > 1 && !agent.runner.needs().remote {
        let (task, room) = (launch.task.clone(), store.config().rules.limits.artifact_size);
        let taken = Vec::from_iter(files.iter().map(|file| file.name.clone()));
        let found = store.read_retrying(move |tx| sent_earlier(tx, &task, taken, room)).await?;
        let seen = launch.session.as_ref().map_or(0, |(_, seen)| *seen);
        is_unseen.extend(found.files.iter().map(|(_, audit_seq)| *audit_seq > seen));
        files.extend(found.files.into_iter().map(|(file, _)| file));
        earlier_left_out = found.left_out;
    }
    let kept = files.len() - sent;

    let (thread, task) = (&launch.thread, launch.task.clone());
    // The team's files are not sent to another gateway unasked.
    if let (Some(mirror), Some(item)) = (Mirror::of_thread(store, thread), thread.item())
        && !agent.runner.needs().remote
        && store.read_retrying(move |tx| is_on_the_forge(tx, &task)).await?
    {
        let Rules { limits, masker, .. } = &store.config().rules;
        let mut found = run.on_forge(mirror.attachments(&item, limits.artifact_size)).await;
        if let Some(id) = launch.task.terms.shown_in.clone()
            && let Some(pull) = store.read_retrying(move |tx| load_thread(tx, &id)).await?.item()
        {
            let room =
                limits.artifact_size - found.files.iter().map(|it| it.file.content.len()).sum::<usize>();
            found.extend(run.on_forge(mirror.attachments(&pull, room)).await);
        }
        for attached in found.files.extract_if(.., |it| masker.screen(&mut it.file) == Screened::Withheld) {
            let name = text::line(&masker.mask(&attached.file.name), 200);
            found
                .left_out
                .push(format!("The attachment {} is not given to the agent: {WHY_WITHHELD}.", code(&name)));
        }
        left_out = found.left_out.iter().map(|why| masker.mask(why)).collect();
        let uuids: Vec<_> = found.files.iter().map(|attached| attached.uuid.clone()).collect();
        if !uuids.is_empty() || !left_out.is_empty() {
            let (task, left_out) = (launch.task.clone(), left_out.clone());
            let is_new = store
                .write_retrying(move |rules, tx| note_given(rules, tx, &task, &uuids, &left_out))
                .await?;
            is_unseen.extend(is_new.into_iter().map(|is_new| is_new || is_cold));
        }
        if found.is_unknown {
            left_out.push(
                "The forge cannot be read now, so files that are attached there are not in /input.".into(),
            );
        }
        for mut attached in found.files {
            attached.file.name = masker.mask(&attached.file.name);
            origins.push(format!(
                "from {}, linked as /attachments/{}",
                text::line(&attached.by, 100),
                attached.uuid
            ));
            files.push(attached.file);
        }
    }
    name_files(&mut files);

    let names: Vec<_> = files.iter().map(|file| file.name.clone()).collect();
    let (own, others) = names.split_at(sent);
    let (kept, attached) = others.split_at(kept);
    let mut lines = Vec::new();
    if !own.is_empty() {
        lines.push(format!("These files came with the request and are in /input: {}", own.join(", ")));
    }
    if !kept.is_empty() {
        lines.push(format!(
            "These files were sent earlier in the thread and are in /input: {}",
            kept.join(", ")
        ));
    }
    if !earlier_left_out.is_empty() {
        let names = text::cut(&earlier_left_out.join(", "), 1000);
        lines.push(format!("There is no room in /input for these earlier files: {names}"));
    }
    if !attached.is_empty() {
        lines.push("These files are attached in the thread:".into());
        lines
            .extend(attached.iter().zip(origins).map(|(name, origin)| format!("- /input/{name} ({origin})")));
    }
    lines.extend(left_out);
    let withheld = launch.task.next.notes.iter().filter(|note| note.topic == Topic::Input);
    lines.extend(withheld.map(|note| note.text.clone()));
    let unseen = names.into_iter().zip(is_unseen).filter(|(_, is_unseen)| *is_unseen).map(|(name, _)| name);
    Ok(Inputs { files, unseen: unseen.collect(), description: lines.join("\n") })
}

/// The files of a thread's earlier requests.
#[derive(Default)]
struct Earlier {
    /// Each with its request's place in the audit.
    files: Vec<(File, u64)>,
    left_out: Vec<String>,
}

/// The newest that fit in `room` bytes. A file replaces older ones of its name, and so do those `taken`.
fn sent_earlier(tx: &Tx, task: &Task, mut taken: Vec<String>, mut room: usize) -> Result<Earlier> {
    let mut found = Earlier::default();
    for earlier in tx.earlier_tasks_with_files(task, MOST_KEPT)? {
        for file in tx.requests(&earlier.id)?.into_iter().rev().flat_map(|asked| asked.files) {
            if taken.contains(&file.name) {
                continue;
            }
            taken.push(file.name.clone());
            if file.content.len() > room || found.files.len() == MOST_KEPT as usize {
                found.left_out.push(file.name);
            } else {
                room -= file.content.len();
                found.files.push((file, earlier.audit_seq));
            }
        }
    }
    Ok(found)
}

/// A client's task in an issue that only mirrors it must not wait for the forge.
fn is_on_the_forge(tx: &Tx, task: &Task) -> Result<bool> {
    Ok(task.door == Door::Forge
        || tx.opening(&task.thread)?.is_none_or(|opening| !opening.ours)
        || tx.task(&task.chain)?.is_some_and(|first| first.door == Door::Forge))
}

/// Tells the thread, once, what is left out. Returns whether each attachment is new to the task's seat.
fn note_given(
    rules: &Rules,
    tx: &mut Tx,
    task: &Task,
    uuids: &[String],
    left_out: &[String],
) -> Result<Vec<bool>> {
    let mut untold = Vec::new();
    for why in left_out {
        if tx.mark_processed(&format!("left-out:{}:{}", task.thread, text::digest([why])), "")? {
            untold.push(why.as_str());
        }
    }
    if !untold.is_empty() {
        let mut task = load_task(tx, &task.id)?;
        announce(rules, tx, &mut task, &untold.join("\n\n"))?;
    }
    uuids
        .iter()
        .map(|uuid| Ok(tx.mark_processed(&format!("given:{}:{}:{uuid}", task.thread, task.seat()), "")?))
        .collect()
}
