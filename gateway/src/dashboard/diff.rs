//! A patch as rows for the page: each file with its name and counts, and a fair share of the lines.

use std::iter;

use diffy::{
    Line,
    patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet},
};
use serde::Serialize;

const MOST_FILES: usize = 5000;
/// For the lines of all files together, in bytes.
const ROOM: usize = 256 << 10;
/// What a line takes of the room at least, so that about 5,000 fit.
const LEAST_COST: usize = 52;
const LONGEST_LINE: usize = 2000;
const FILE_START: &[u8] = b"diff --git ";

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Diff {
    files: Vec<File>,
    /// How many more files the patch has.
    unlisted: usize,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    /// What the lines do not show, such as a rename.
    remarks: Vec<String>,
    /// Lines added and removed, unless the file is binary or its hunks cannot be read.
    counts: Option<(usize, usize)>,
    rows: Vec<(Kind, String)>,
    /// How many more rows it has.
    left_out: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Hunk,
    Kept,
    Added,
    Removed,
}

pub(super) fn read(patch: &[u8]) -> Diff {
    let mut parts = parts(patch);
    // The smallest go first, so that what they leave of their share goes to the larger.
    let mut listed: Vec<_> = parts.by_ref().take(MOST_FILES).enumerate().collect();
    listed.sort_by_cached_key(|(_, part)| part.split(|&byte| byte == b'\n').map(cost).sum::<usize>());
    let (mut files, mut room, count) = (Vec::new(), ROOM, listed.len());
    for (place, part) in listed {
        let file = read_file(part, room / (count - files.len()));
        room = room.saturating_sub(file.rows.iter().map(|(_, text)| cost(text.as_bytes())).sum());
        files.push((place, file));
    }
    files.sort_by_key(|(place, _)| *place);
    Diff { files: files.into_iter().map(|(_, file)| file).collect(), unlisted: parts.count() }
}

/// Each file's part by itself, so that one that cannot be read takes no other with it.
fn parts(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let part;
        (part, rest) = rest.split_at_checked(until_line(rest, FILE_START))?;
        (!part.is_empty()).then_some(part)
    })
}

/// The length of `text` before the first later line that begins with `start`.
fn until_line(text: &[u8], start: &[u8]) -> usize {
    let lines = text.split_inclusive(|&byte| byte == b'\n').enumerate();
    lines.take_while(|(at, line)| *at == 0 || !line.starts_with(start)).map(|(_, line)| line.len()).sum()
}

fn cost(line: &[u8]) -> usize {
    line.len().clamp(LEAST_COST, LONGEST_LINE)
}

fn parse(part: &[u8]) -> Option<FilePatch<'_, [u8]>> {
    PatchSet::parse_bytes(part, ParseOptions::gitdiff()).next()?.ok()
}

fn read_file(part: &[u8], mut share: usize) -> File {
    let Some(patch) = parse(part) else {
        // Masking a secret of several lines leaves a hunk shorter than it says.
        let before = |start: &[u8]| part.get(..until_line(part, start)).and_then(parse);
        let mut file = match before(b"@@").or_else(|| before(b"index ")) {
            Some(header) => describe(&header),
            None => File {
                name: shown(part.split(|&byte| byte == b'\n').next().unwrap_or_default()),
                ..File::default()
            },
        };
        file.remarks.push("Its lines cannot be shown. The download has them.".into());
        return file;
    };
    let mut file = describe(&patch);
    let Some(text) = patch.patch().as_text() else {
        file.remarks.push("Binary".into());
        return file;
    };
    let (mut added, mut removed) = (0, 0);
    let mut add = |kind, mark: &str, line: &[u8]| {
        match share.checked_sub(cost(line)).filter(|_| file.left_out == 0) {
            Some(left) => {
                share = left;
                file.rows.push((kind, format!("{mark}{}", shown(line))));
            }
            None => file.left_out += 1,
        }
        added += usize::from(kind == Kind::Added);
        removed += usize::from(kind == Kind::Removed);
    };
    for hunk in text.hunks() {
        let heading = format!("@@ -{} +{} @@ ", hunk.old_range(), hunk.new_range());
        add(Kind::Hunk, &heading, hunk.function_context().unwrap_or_default());
        for line in hunk.lines() {
            let (kind, mark, text) = match *line {
                Line::Context(text) => (Kind::Kept, " ", text),
                Line::Insert(text) => (Kind::Added, "+", text),
                Line::Delete(text) => (Kind::Removed, "-", text),
            };
            add(kind, mark, text);
            if !text.ends_with(b"\n") {
                add(Kind::Hunk, "", b"\\ No newline at end of file");
            }
        }
    }
    File { counts: Some((added, removed)), ..file }
}

/// A file with its name and remarks alone.
fn describe(patch: &FilePatch<[u8]>) -> File {
    // Git puts `a/` or `b/` before a path everywhere but in a rename or a copy.
    let bare = |path: &[u8]| shown(path.get(2..).unwrap_or(path));
    let (name, remark) = match patch.operation() {
        FileOperation::Modify { modified, .. } => (bare(modified), None),
        FileOperation::Create(path) => (bare(path), Some("New".into())),
        FileOperation::Delete(path) => (bare(path), Some("Deleted".into())),
        FileOperation::Rename { from, to } => (shown(to), Some(format!("Renamed from {}", shown(from)))),
        FileOperation::Copy { from, to } => (shown(to), Some(format!("Copied from {}", shown(from)))),
    };
    let mode = patch.new_mode().and_then(|mode| match mode {
        FileMode::Regular => patch.old_mode().map(|_| "No longer executable"),
        FileMode::Executable => Some("Executable"),
        FileMode::Symlink => Some("A link"),
        FileMode::Gitlink => Some("A submodule"),
    });
    File { name, remarks: remark.into_iter().chain(mode.map(Into::into)).collect(), ..File::default() }
}

fn shown(line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
    match line.split_at_checked(LONGEST_LINE) {
        Some((start, [_, ..])) => format!("{}…", String::from_utf8_lossy(start)),
        _ => String::from_utf8_lossy(line).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_file(name: &str, lines: usize) -> String {
        let header =
            format!("diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}");
        format!("{header}\n@@ -0,0 +1,{lines} @@\n{}", "+line\n".repeat(lines))
    }

    #[test]
    fn large_files_keep_their_counts_and_leave_room_for_a_small_one() {
        let patch = [new_file("big", 6000), new_file("huge", 90_000), new_file("zz", 1)].concat();
        let files = read(patch.as_bytes()).files;
        let counts = Vec::from_iter(files.iter().map(|file| (file.name.as_str(), file.counts.unwrap().0)));
        assert_eq!(counts, [("big", 6000), ("huge", 90_000), ("zz", 1)]);
        assert_eq!((files[0].rows.len() + files[0].left_out, files[2].left_out), (6001, 0));
        assert!(files.iter().map(|file| file.rows.len()).sum::<usize>() <= ROOM / LEAST_COST);

        let many = read(new_file("one", 1).repeat(MOST_FILES + 2).as_bytes());
        assert_eq!((many.files.len(), many.unlisted), (MOST_FILES, 2));
    }

    #[test]
    fn each_kind_of_change_has_its_name_also_after_a_damaged_one() {
        let patch = "diff --git a/key b/key\nindex 1..2 100644\n--- a/key\n+++ b/key\n@@ -1 +1,9 @@\n-a\n+[masked]\n\
            diff --git \"a/r\\303\\251.md\" \"b/r\\303\\251.md\"\nnew file mode 100644\nindex 0..e\n\
            diff --git a/a b/c.txt b/a b/c.txt\nindex 1..2 100644\n--- a/a b/c.txt\t\n+++ b/a b/c.txt\t\n\
            @@ -1 +1 @@\n--- x\n+++ y\n\\ No newline at end of file\n\
            diff --git a/a b/run b/a b/run\nold mode 100644\nnew mode 100755\n\
            diff --git a/b/old b/b/new\nsimilarity index 100%\nrename from b/old\nrename to b/new\n\
            diff --git a/p.png b/p.png\ndeleted file mode 100644\nindex 1..0\nGIT binary patch\n\
            literal 0\nHcmV?d00001\n\nliteral 1\nIcmZPo000310RR91\n\n";
        let files = read(patch.as_bytes()).files;
        let line = |file: &File| format!("{}: {} {:?}", file.name, file.remarks.join(", "), file.counts);
        assert_eq!(
            Vec::from_iter(files.iter().map(line)),
            [
                "key: Its lines cannot be shown. The download has them. None",
                "ré.md: New Some((0, 0))",
                "a b/c.txt:  Some((1, 1))",
                "a b/run: Executable Some((0, 0))",
                "b/new: Renamed from b/old Some((0, 0))",
                "p.png: Deleted, Binary None",
            ]
        );
        for length in 0..patch.len() {
            read(&patch.as_bytes()[..length]);
        }
    }
}
