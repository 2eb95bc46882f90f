//! Reads ids, dates and text as people and models write them, within limits, and masks secrets.

use std::{fmt, str::FromStr};

use chrono::{DateTime, NaiveDate, NaiveTime};
use hopgate_tasks::{Error, Result, mask::Masker, text};

const LONGEST_LABEL: usize = 200;
const DAY: i64 = 86_400_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Id {
    Note(u64),
    Fact(u64),
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let id = typed.trim().trim_matches(['[', ']']).to_lowercase();
        let parsed = match id.strip_prefix('f') {
            Some(number) => number.parse().map(Self::Fact),
            None => id.strip_prefix('n').unwrap_or(&id).parse().map(Self::Note),
        };
        parsed.map_err(|_| {
            Error::Invalid("an id is `n12` for a note or `f3` for a fact, as a search shows it".into())
        })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Note(number) => write!(out, "n{number}"),
            Self::Fact(number) => write!(out, "f{number}"),
        }
    }
}

/// A day in UTC, or an instant, by its first and its last millisecond.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    pub(super) first: i64,
    pub(super) last: i64,
}

impl Moment {
    pub(super) fn instant(at: i64) -> Self {
        Self { first: at, last: at }
    }

    pub(super) fn read(name: &str, typed: Option<&str>) -> Result<Option<Self>> {
        let Some(typed) = typed.map(str::trim).filter(|typed| !typed.is_empty()) else { return Ok(None) };
        // The parser would take `26-03-01` for a day in the year 26.
        let whole_year = typed.find('-') == Some(4);
        if let Some(day) = typed.parse::<NaiveDate>().ok().filter(|_| whole_year) {
            let first = day.and_time(NaiveTime::MIN).and_utc().timestamp_millis();
            return Ok(Some(Self { first, last: first + DAY - 1 }));
        }
        let instant = DateTime::parse_from_rfc3339(typed).map_err(|_| {
            Error::Invalid(format!("`{name}` is not a date; write it as 2026-03-01 or 2026-03-01T14:30:00Z"))
        })?;
        Ok(Some(Self::instant(instant.timestamp_millis())))
    }
}

/// With one kind of line break and no other control character but the tab.
fn plain(typed: &str) -> String {
    let lines = typed.replace("\r\n", "\n").replace(['\r', '\u{85}', '\u{2028}', '\u{2029}'], "\n");
    lines
        .replace(|c: char| c == '\u{feff}' || (c.is_control() && !matches!(c, '\n' | '\t')), "")
        .trim()
        .into()
}

pub(super) fn note(masker: &Masker, typed: &str, most: usize) -> Result<String> {
    match plain(typed) {
        note if note.is_empty() => Err(Error::Invalid("the note is empty; give the text to remember".into())),
        note if note.len() > most => Err(Error::Invalid(format!(
            "the note has {} bytes and may have {most}; split it into shorter notes, or raise `memory.note_size`",
            note.len()
        ))),
        note => Ok(masker.mask(&note)),
    }
}

/// The start of a query. It is masked as well, since it may go to an embeddings endpoint.
pub(super) fn query(masker: &Masker, typed: &str, most: usize) -> String {
    text::cut(&masker.mask(&plain(typed)), most)
}

/// A topic or a part of a fact: one short line. `None` if it is blank.
pub(super) fn label(masker: &Masker, name: &str, typed: Option<&str>) -> Result<Option<String>> {
    let label =
        masker.mask(&plain(typed.unwrap_or_default())).split_whitespace().collect::<Vec<_>>().join(" ");
    if label.len() > LONGEST_LABEL {
        return Err(Error::Invalid(format!(
            "`{name}` may have {LONGEST_LABEL} bytes; put longer text in a note"
        )));
    }
    Ok(Some(label).filter(|label| !label.is_empty()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_date_is_a_whole_day_and_a_time_keeps_its_zone() {
        let read = |typed| Moment::read("at", Some(typed));
        assert_eq!(read(" 1970-1-02 ").unwrap(), Some(Moment { first: DAY, last: 2 * DAY - 1 }));
        assert_eq!(read("1970-01-02T01:00:00+01:00").unwrap(), Some(Moment::instant(DAY)));
        assert_eq!(read("").unwrap(), None);
        for typed in ["yesterday", "2026-02-30", "26-03-01", "01/03/2026", "2026-03-01T14:30"] {
            assert!(read(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn an_id_is_read_as_it_is_shown_or_typed() {
        for typed in ["n12", " N12", "[n12]", "12"] {
            assert_eq!(typed.parse::<Id>().unwrap(), Id::Note(12));
        }
        assert_eq!("F3".parse::<Id>().unwrap(), Id::Fact(3));
        assert!(["", "n", "x3", "n-1", "f1 OR 1"].iter().all(|typed| typed.parse::<Id>().is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_can_leave_its_quote(typed in "[a>\\[ \\r\\n\\x00\\x0b\\x0c\\x1b\u{85}\u{2028}\u{2029}]{0,30}") {
            let quote = text::quote(&plain(&typed));
            let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
            prop_assert!(quote.split_terminator(is_break).all(|line| line.starts_with("> ")));
        }

        #[test]
        fn a_date_that_is_read_is_in_order(typed in "[-+]?[0-9]{1,7}-[0-9]{1,2}-[0-9]{1,2}(T[0-9:]{8}Z)?") {
            if let Ok(Some(moment)) = Moment::read("at", Some(&typed)) {
                prop_assert!(moment.first <= moment.last && DateTime::from_timestamp_millis(moment.last).is_some());
            }
        }
    }
}
