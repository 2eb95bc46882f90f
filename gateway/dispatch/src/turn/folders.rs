//! A seat's lasting folders, and the input and output folders of one turn.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::Turn;
use hopgate_ledger::{Event, File};
use hopgate_tasks::{Rules, text};

use super::launch::Launch;
use crate::{
    changes::{self, Changes},
    config::Config,
    environment::Hold,
    files::remove_all,
};

const MOST_FILES: usize = 64;
const DEEPEST: usize = 8;
/// The artifacts that the gateway makes.
const RESERVED: [&str; 2] = ["reply", "patch"];

/// What goes when the turn is over.
pub(super) struct Scratch {
    folder: PathBuf,
    /// Keeps the turn's snapshot on disk.
    pub(super) snapshot: Option<Arc<Hold>>,
}

pub(super) async fn make(
    changes: &Arc<Changes>,
    launch: &Launch,
    files: Vec<File>,
    turn: &mut Turn,
) -> io::Result<Scratch> {
    let seat = changes::seat(changes, &launch.task);
    let scratch = seat.join("turn");
    let (input, output) = (scratch.join("input"), scratch.join("output"));
    (turn.home, turn.workspace) = (seat.join("home"), changes::workspace(changes, &launch.task));
    (turn.input, turn.output) = ((!files.is_empty()).then(|| input.clone()), Some(output.clone()));
    let lasting = [turn.home.clone(), turn.workspace.clone()];
    let make = move || {
        // A crash leaves the last turn's behind.
        remove_all(&scratch)?;
        lasting.iter().chain([&output]).try_for_each(fs::create_dir_all)?;
        for file in files {
            fs::create_dir_all(&input)?;
            fs::write(input.join(&file.name), &file.content)?;
        }
        Ok(Scratch { folder: scratch, snapshot: None })
    };
    tokio::task::spawn_blocking(make).await?
}

impl Scratch {
    /// Turns the output folder's files into artifacts, with a note for each that is left out.
    pub(super) async fn collect(self, config: Arc<Config>) -> Vec<Event> {
        let collect = move || {
            let mut events = output_files(&config.rules, &self.folder.join("output"));
            // Removing folders takes a millisecond, and empty ones can wait for the next turn.
            let is_used = !events.is_empty() || self.folder.join("input").exists();
            if is_used && let Err(error) = remove_all(&self.folder) {
                events.push(Event::Note(format!("The turn's output folder could not be removed: {error}.")));
            }
            events
        };
        tokio::task::spawn_blocking(collect).await.unwrap_or_default()
    }
}

/// Nothing of the turn runs any more, so what is a plain file now stays one. Links are never followed.
fn output_files(rules: &Rules, folder: &Path) -> Vec<Event> {
    let (mut events, mut room) = (Vec::new(), rules.limits.artifact_size);
    let walk = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .max_depth(DEEPEST)
        .follow_root_links(false)
        .sort_by_file_name();
    let is_leaf = |entry: &walkdir::DirEntry| !entry.file_type().is_dir() || entry.depth() == DEEPEST;
    for entry in walk.into_iter().filter(|entry| entry.as_ref().map_or(true, is_leaf)) {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path());
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        let name = text::line(&rules.masker.mask(&path), 1000);
        let left_out = |why: &str| Event::Note(format!("The output `{name}` is left out: {why}."));
        if events.len() == MOST_FILES {
            events.push(left_out(&format!("a turn returns at most {MOST_FILES} files, so the rest are too")));
            break;
        }
        let Ok(entry) = &entry else {
            events.push(left_out("the folder cannot be read"));
            continue;
        };
        let mut content = Vec::new();
        let mut read = || fs::File::open(entry.path())?.take(room as u64 + 1).read_to_end(&mut content);
        events.push(match entry.file_type().is_file().then(&mut read) {
            None => left_out(&format!("it is not a plain file at most {DEEPEST} folders deep")),
            Some(Err(error)) => left_out(&error.to_string()),
            Some(Ok(size)) if size > room => {
                left_out("the turn's files are larger than `limits.artifact_size`")
            }
            Some(Ok(size)) => {
                room -= size;
                let media_type = mime_guess::from_path(entry.path()).first_or_octet_stream().to_string();
                let name = if RESERVED.contains(&&*name) { format!("output/{name}") } else { name.clone() };
                let mut file = File::new(name, media_type, content);
                rules.masker.mask_file(&mut file);
                Event::Artifact(file)
            }
        });
    }
    events
}
