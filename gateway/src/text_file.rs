//! Small text files that a person may have edited, and the paths that name them.

use std::{
    io::{Error, Read},
    path::{Path, PathBuf},
};

/// A small text file as editors save it: UTF-8 or UTF-16, with or without a BOM, with any line ends.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    read_text_within(path, 1)
}

/// Like [`read_text`], for a file of up to so many MiB.
pub(crate) fn read_text_within(path: &Path, mib: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take((mib << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > mib << 20 {
        return Err(Error::other(format!("it is larger than {mib} MiB")));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::other("it is not UTF-8; save it in that encoding"));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
