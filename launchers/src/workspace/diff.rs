//! Reads git's raw diff format, as `-z --raw --no-renames` prints it, with or without `-c`.

use super::git;

/// One changed path.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Changed {
    /// The mode and id in the first parent. The mode is all zeros where the path is new.
    pub(super) old: (String, String),
    /// The mode and id now. The mode is all zeros where the path is gone.
    pub(super) new: (String, String),
    /// The ids in all parents.
    pub(super) parents: Vec<String>,
    /// A letter for each parent, such as `A`, `D` or `M`.
    pub(super) status: String,
    pub(super) path: Vec<u8>,
}

pub(super) fn parse(output: &[u8]) -> Vec<Changed> {
    let (mut fields, mut changes) = (git::fields(output), Vec::new());
    while let Some(field) = fields.next() {
        // Anything else is the id of the commit that the next entries belong to.
        if field.starts_with(b":") {
            changes.extend(fields.next().and_then(|path| entry(&git::lossy(field), path)));
        }
    }
    changes
}

fn entry(about: &str, path: &[u8]) -> Option<Changed> {
    let words: Vec<_> = about.trim_start_matches(':').split(' ').map(str::to_owned).collect();
    let (status, sides) = words.split_last()?;
    let (modes, ids) = sides.split_at(sides.len() / 2);
    let (id, parents) = ids.split_last()?;
    Some(Changed {
        old: (modes.first()?.clone(), parents.first()?.clone()),
        new: (modes.last()?.clone(), id.clone()),
        parents: parents.to_vec(),
        status: status.clone(),
        path: path.into(),
    })
}

/// A record for `update-index -z --index-info`. A mode of zeros removes the path.
pub(super) fn index_entry((mode, id): &(String, String), path: &[u8]) -> Vec<u8> {
    [format!("{mode} {id}\t").as_bytes(), path].concat()
}

pub(super) fn removal(path: &[u8]) -> Vec<u8> {
    index_entry(&("0".into(), "0".repeat(40)), path)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn a_path_is_never_taken_for_an_entry(paths in prop::collection::vec("[:a \t\né]{1,9}", 0..6), noise: Vec<u8>) {
            let entries = paths.iter().map(|path| format!("c0ffee\0::100644 000000 160000 a b c MA\0{path}\0"));
            let changes = parse(entries.collect::<String>().as_bytes());
            prop_assert_eq!(changes.iter().map(|it| git::lossy(&it.path)).collect::<Vec<_>>(), paths);
            prop_assert!(changes.iter().all(|it| it.new == ("160000".into(), "c".into()) && it.parents == ["a", "b"]));
            parse(&noise);
        }
    }
}
