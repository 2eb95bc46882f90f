//! Keeps notes on a task, for whoever did not follow its stream.

use hopgate_ledger::{Event, Task, TaskNote, Topic, Tx};

use crate::{error::Result, rules::Rules, text};

/// Of each topic, so that a noisy turn crowds out no note on a file. The log has all notes, and whole.
const MOST: usize = 100;
const LONGEST: usize = 1000;

/// Tells a note to the task's streams, and stores it on the task.
pub fn keep(rules: &Rules, tx: &mut Tx, task: &mut Task, topic: Topic, note: &str) -> Result<()> {
    let note = rules.masker.mask(note);
    let short = text::cut(&note, LONGEST);
    let seq = tx.append(&task.id, Event::Note(note))?;
    let text = match task.next.notes.iter().filter(|note| note.topic == topic).count() {
        ..MOST => short,
        MOST => "Further notes are only in the task's log, which the dashboard shows.".into(),
        _ => return Ok(()),
    };
    task.next.notes.push(TaskNote::new(seq, topic, text));
    Ok(tx.update_task(task)?)
}

/// The notes on files in `/output` among the events after `after`, up to and with `through`.
pub fn on_output(task: &Task, after: u64, through: u64) -> impl Iterator<Item = &str> {
    let is_due =
        move |note: &&TaskNote| note.topic == Topic::Output && after < note.seq && note.seq <= through;
    task.next.notes.iter().filter(is_due).map(|note| &*note.text)
}
