//! Searches the lines that a push adds for secrets, a window at a time, so that a large change costs no memory.

use hopgate_launchers::workspace::{Branch, GitError};
use hopgate_tasks::mask::Masker;

/// How much of the commits' changes is searched.
const LARGEST_SEARCHED: usize = 64 << 20;
const WINDOW: usize = 512 << 10;
/// How much of a window is searched again with the next, as a secret may lie across the two.
const OVERLAP: usize = 32 << 10;

/// Whether masking would change a line that an unpushed commit up to this one adds.
pub(super) async fn adds_secret(masker: &Masker, branch: &Branch, commit: &str) -> Result<bool, GitError> {
    let mut search = Search::default();
    match branch.read_unpublished_lines(commit, LARGEST_SEARCHED, |piece| search.read(masker, piece)).await {
        Ok(()) | Err(GitError::TooLarge(_)) => Ok(search.finish(masker)),
        Err(error) => Err(error),
    }
}

#[derive(Default)]
struct Search {
    /// The first byte of the line that is being read.
    sign: Option<u8>,
    added: Vec<u8>,
    is_found: bool,
}

impl Search {
    /// Takes the next piece of a diff, which may end anywhere.
    fn read(&mut self, masker: &Masker, piece: &[u8]) {
        for line in piece.split_inclusive(|byte| *byte == b'\n') {
            let mut rest = line;
            self.sign = self.sign.or_else(|| rest.split_off_first().copied());
            if self.sign == Some(b'+') {
                self.added.extend_from_slice(rest);
            }
            self.sign.take_if(|_| line.ends_with(b"\n"));
        }
        if self.added.len() >= WINDOW {
            self.finish(masker);
            // The end of a word can look like a token, so the next window begins with a line if it can.
            let cut = self.added.len() - OVERLAP;
            let line = self.added.iter().take(cut).rposition(|byte| *byte == b'\n');
            self.added.drain(..line.filter(|line| cut - line < OVERLAP).unwrap_or(cut));
        }
    }

    fn finish(&mut self, masker: &Masker) -> bool {
        let text = String::from_utf8_lossy(&self.added);
        self.is_found = self.is_found || masker.mask(&text) != text;
        self.is_found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_secret_is_found_across_pieces_and_windows_in_level_memory() {
        let masker = Masker::new(&["hunter-two".into()]).unwrap();
        let search = |pieces: &[&str]| {
            let mut search = Search::default();
            for piece in pieces {
                search.read(&masker, piece.as_bytes());
                assert!(search.added.len() < WINDOW);
            }
            search.finish(&masker)
        };
        let long = " ".repeat(WINDOW);
        assert!(search(&["-a\n", "+", &format!("{long}hunt"), "er-two\n"]));
        assert!(search(&["+hunter-two\n+", &long, "\n"]));
        assert!(!search(&["\n-a", "+hunter-two\n+b\n"]));
    }
}
