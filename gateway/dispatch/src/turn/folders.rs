//! A seat's lasting folders, and the input and output folders of one turn.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_launchers::Turn;
use hopgate_ledger::File;
use hopgate_tasks::{
    Rules,
    mask::{Screened, WHY_WITHHELD},
    text,
};

use super::launch::Launch;
use crate::{
    changes::{self, Changes},
    config::Config,
    environment::Hold,
    files::remove_all,
};

const MOST_FILES: usize = 64;
/// A folder with more that cannot be returned is not read to its end.
const MOST_LEFT_OUT: usize = 32;
const DEEPEST: usize = 8;
/// The endings that a door takes off an artifact's name.
const HIDDEN_ENDINGS: [&str; 2] = [".data.json", ".url"];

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
    turn.spares = Some(changes.data_dir.join("spares"));
    let lasting = [turn.home.clone(), turn.workspace.clone()];
    let restarted = launch.thread.restarted;
    let make = move || {
        clear_if_restarted(&seat, restarted)?;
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

/// Empties a seat that was last used before its thread started over.
fn clear_if_restarted(seat: &Path, restarted: u64) -> io::Result<()> {
    let marker = seat.join("restarted");
    if restarted == 0 || fs::read_to_string(&marker).is_ok_and(|seen| seen == restarted.to_string()) {
        return Ok(());
    }
    remove_all(seat)?;
    fs::create_dir_all(seat)?;
    fs::write(marker, restarted.to_string())
}

/// What a turn has left in its output folder.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) files: Vec<File>,
    /// On each file that is left out or masked.
    pub(super) notes: Vec<String>,
}

impl Scratch {
    pub(super) async fn collect(self, config: Arc<Config>) -> Collected {
        let collect = move || {
            let mut found = output_files(&config.rules, &self.folder.join("output"));
            // Removing folders takes a millisecond, and empty ones can wait for the next turn.
            let is_used =
                !found.files.is_empty() || !found.notes.is_empty() || self.folder.join("input").exists();
            if is_used && let Err(error) = remove_all(&self.folder) {
                found.notes.push(format!("The turn's output folder could not be removed: {error}."));
            }
            found
        };
        tokio::task::spawn_blocking(collect).await.unwrap_or_default()
    }
}

/// Nothing of the turn runs any more, so what is a plain file now stays one. Links are never followed.
fn output_files(rules: &Rules, folder: &Path) -> Collected {
    let (mut found, mut room) = (Collected::default(), rules.limits.artifact_size);
    let walk = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .max_depth(DEEPEST)
        .follow_root_links(false)
        .sort_by_file_name();
    let is_leaf = |entry: &walkdir::DirEntry| !entry.file_type().is_dir() || entry.depth() == DEEPEST;
    for (seen, entry) in walk.into_iter().filter(|entry| entry.as_ref().map_or(true, is_leaf)).enumerate() {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path());
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        let name = text::line(&rules.masker.mask(&path), 1000);
        // Short, so that a comment has room for the reason.
        let output = format!("The output `{}`", text::cut(&name, 80));
        let left_out = |why: &str| format!("{output} is left out: {why}.");
        if found.files.len() == MOST_FILES {
            found
                .notes
                .push(left_out(&format!("a turn returns at most {MOST_FILES} files, so the rest are too")));
            break;
        }
        if seen - found.files.len() == MOST_LEFT_OUT {
            found
                .notes
                .push(left_out(&format!("{MOST_LEFT_OUT} could not be returned, so the rest are not read")));
            break;
        }
        let mut file = match read_output(entry.ok(), name, room) {
            Ok(file) => file,
            Err(why) => {
                found.notes.push(left_out(&why));
                continue;
            }
        };
        let size = file.content.len();
        match rules.masker.screen(&mut file) {
            Screened::Whole => {}
            Screened::Masked => {
                found.notes.push(format!("{output} holds what looks like a secret, which is masked."))
            }
            Screened::Withheld => {
                found.notes.push(left_out(WHY_WITHHELD));
                continue;
            }
        }
        room -= size;
        found.files.push(file);
    }
    found
}

/// A file of at most `room` bytes, or why it is left out.
fn read_output(entry: Option<walkdir::DirEntry>, name: String, room: usize) -> Result<File, String> {
    let entry = entry.ok_or("the folder cannot be read")?;
    if !entry.file_type().is_file() {
        return Err(format!("it is not a plain file at most {DEEPEST} folders deep"));
    }
    let mut content = Vec::new();
    let mut read = || fs::File::open(entry.path())?.take(room as u64 + 1).read_to_end(&mut content);
    if read().map_err(|error| error.to_string())? > room {
        return Err("the turn's files are larger than `limits.artifact_size`".into());
    }
    let media_type = mime_guess::from_path(entry.path()).first_or_octet_stream().to_string();
    let shown = HIDDEN_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let is_reserved = shown == "reply" || hopgate_ledger::is_gateway_artifact(shown);
    let name = if is_reserved { format!("output/{name}") } else { name };
    Ok(File::new(name, media_type, content))
}
