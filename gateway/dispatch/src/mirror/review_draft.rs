//! Turns an agent's review into what is posted, in the light of the reviews before it.
//!
//! Invariant: no comment costs the review. One that cannot stand beside its line goes into the review's text.

use std::collections::{BTreeSet, HashMap};

use hopgate_forge_mirror::{
    ForgeError,
    model::{NewLineComment, Pull},
    render::{fenced, tame},
};
use hopgate_ledger::CommitId;
use hopgate_tasks::text;
use serde::Deserialize;

use super::{hunks::Hunks, review::QueuedReview, service::Mirror};
use crate::{
    findings::{Anchor, Finding, LARGEST_FILE, Lines, PastReview, ReviewLog, Whereabouts},
    forge::Fallible,
};

/// How much of a finding's or a review's text is remembered.
const LONGEST_KEPT: usize = 4_000;
const LONGEST_SUGGESTION: usize = 8 << 10;
const MOST_REPLACED: usize = 100;
const LONGEST_PATH: usize = 1_000;

/// A comment as the `review` tool takes it.
#[derive(Deserialize)]
pub(super) struct Remark {
    path: String,
    line: Option<i64>,
    start_line: Option<i64>,
    pub(super) text: String,
    suggestion: Option<String>,
}

impl Remark {
    /// Also takes a suggestion out of the text, where models are used to writing one.
    fn tidy(&mut self) {
        self.path = text::cut(self.path.strip_prefix("./").unwrap_or(&self.path), LONGEST_PATH);
        let text = format!("\n{}\n", self.text.replace("\r\n", "\n"));
        if self.suggestion.is_none()
            && let Some((before, rest)) = text.split_once("\n```suggestion\n")
            && let Some((block, after)) = format!("\n{rest}").split_once("\n```\n")
        {
            self.suggestion =
                Some(block.strip_prefix('\n').map(|lines| format!("{lines}\n")).unwrap_or_default());
            self.text = format!("{before}\n{after}").trim().to_owned();
        }
    }
}

/// A file in one commit.
enum File<'a> {
    Missing,
    TooLarge,
    Read(Lines<'a>),
}

impl<'a> File<'a> {
    fn of(fetched: &'a Option<(Vec<u8>, bool)>) -> Self {
        match fetched {
            None => Self::Missing,
            Some((_, false)) => Self::TooLarge,
            Some((content, true)) => Lines::of(content).map_or(Self::TooLarge, Self::Read),
        }
    }

    fn find(&self, finding: &Finding) -> Whereabouts {
        match self {
            Self::Read(lines) => finding.find(lines),
            Self::Missing if finding.anchor.is_some() => Whereabouts::Changed,
            Self::Missing | Self::TooLarge => Whereabouts::Unknown,
        }
    }
}

/// A remark, checked against its file.
#[derive(Clone)]
struct Raised {
    finding: Finding,
    /// Its text and its suggestion, as people read them.
    shown: String,
    /// The line of the diff that it stands beside, or why there is none.
    beside: Result<usize, String>,
    /// Why its suggestion cannot be committed.
    unusable: Option<String>,
}

impl Raised {
    fn new(remark: &Remark, file: &File) -> Self {
        let number = |line: Option<i64>| line.and_then(|line| usize::try_from(line).ok()).unwrap_or(0);
        let ends = [remark.start_line.or(remark.line), remark.line].map(number);
        let (first, line) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        let range = first.saturating_sub(1).max(line.saturating_sub(MOST_REPLACED))..line;
        let (beside, anchor, old) = match file {
            File::Missing => (Err("no such file".to_owned()), None, Vec::new()),
            _ if line == 0 => (Err("lines count from 1".to_owned()), None, Vec::new()),
            File::TooLarge => (Ok(line), None, Vec::new()),
            File::Read(lines) if line > lines.count() => {
                (Err(format!("the file ends at line {}", lines.count())), None, Vec::new())
            }
            File::Read(lines) => (Ok(line), Anchor::new(lines, range.clone()), lines.text(range.clone())),
        };
        let (mut shown, mut unusable) = (tame(&remark.text, true), None);
        if let Some(new) = &remark.suggestion {
            unusable = if anchor.is_none() || first == 0 {
                Some("its lines cannot be read".to_owned())
            } else if first <= range.start || new.len() > LONGEST_SUGGESTION {
                Some(format!("it may replace {MOST_REPLACED} lines, with {LONGEST_SUGGESTION} bytes"))
            } else if new.lines().any(|line| line.contains(|c: char| c.is_control() && c != '\t')) {
                Some("it holds control characters".to_owned())
            } else {
                old.iter().map(String::as_str).eq(new.lines()).then(|| "it changes nothing".to_owned())
            };
            let removed = old.iter().map(|line| format!("-{}\n", text::cut(line, 300)));
            let new = text::cut(new, LONGEST_SUGGESTION);
            let diff: String = removed.chain(new.lines().map(|line| format!("+{line}\n"))).collect();
            shown += &format!("\n\nSuggested change:\n{}", fenced("diff", &diff));
        }
        let finding = Finding {
            path: remark.path.clone(),
            line,
            text: text::cut(&remark.text, LONGEST_KEPT),
            anchor,
            suggestion: remark.suggestion.clone().filter(|_| unusable.is_none()),
            ..Finding::default()
        };
        Self { finding, shown, beside, unusable }
    }

    fn body(&self) -> String {
        let number = self.finding.number;
        let offer = match (&self.unusable, &self.finding.suggestion) {
            (Some(why), _) => format!(" Its change cannot be applied: {why}."),
            (None, Some(_)) => format!(" `/hopgate apply {number}` commits its change."),
            (None, None) => String::new(),
        };
        format!("{}\n\n<sub>Finding {number}.{offer}</sub>", self.shown.trim_end())
    }
}

/// All that a review needs from the forge. The rest happens in one transaction, so reviews at once see each other.
#[derive(Clone)]
pub(super) struct Draft {
    raised: Vec<Raised>,
    /// Where the findings that were open are in the reviewed commit.
    earlier: HashMap<u32, (Whereabouts, Option<Anchor>)>,
    /// The findings that the agent calls fixed.
    fixed: Vec<u32>,
}

async fn fetch(
    mirror: &Mirror,
    pull: &Pull,
    commit: &CommitId,
    path: &str,
) -> Fallible<Option<(Vec<u8>, bool)>> {
    if path.contains(char::is_control) {
        return Ok(None);
    }
    match mirror.forge.client().file(&pull.item.repo, commit, path, LARGEST_FILE).await {
        Err(ForgeError::NotFound) => Ok(None),
        file => Ok(Some(file?)),
    }
}

impl Draft {
    /// The remarks' lines are those of the commit `seen`, from which the pull request may have moved on.
    pub(super) async fn new(
        mirror: &Mirror,
        pull: &Pull,
        seen: &CommitId,
        log: &ReviewLog,
        mut remarks: Vec<Remark>,
        fixed: Vec<u32>,
    ) -> Fallible<Self> {
        remarks.iter_mut().for_each(Remark::tidy);
        let (diff, is_whole) = match remarks.is_empty() {
            true => (String::new(), true),
            false => mirror.forge.client().diff(&pull.item, LARGEST_FILE).await?,
        };
        let (hunks, mut raised, mut earlier) = (Hunks::parse(&diff, is_whole), Vec::new(), HashMap::new());
        let paths = remarks.iter().map(|remark| &remark.path).chain(log.open().map(|finding| &finding.path));
        let paths = BTreeSet::from_iter(paths);
        for path in paths {
            let content = fetch(mirror, pull, seen, path).await?;
            let file = File::of(&content);
            for finding in log.open().filter(|finding| finding.path == *path) {
                let found = file.find(finding);
                let anchor = match (&file, &found) {
                    (File::Read(lines), Whereabouts::At(range)) => Anchor::new(lines, range.clone()),
                    _ => None,
                };
                earlier.insert(finding.number, (found, anchor));
            }
            let here = Vec::from_iter(remarks.iter().enumerate().filter(|(_, remark)| remark.path == *path));
            let has_moved = *seen != pull.head.sha && !here.is_empty();
            let newest = if has_moved { fetch(mirror, pull, &pull.head.sha, path).await? } else { None };
            let newest = File::of(&newest);
            for (index, remark) in here {
                let mut one = Raised::new(remark, &file);
                if has_moved && one.beside.is_ok() {
                    one.beside = match newest.find(&one.finding) {
                        Whereabouts::At(range) => Ok(range.end),
                        Whereabouts::Changed | Whereabouts::Unknown => {
                            Err("changed during the review".into())
                        }
                    };
                }
                if one.beside.as_ref().is_ok_and(|line| !hunks.show(path, *line)) {
                    one.beside = Err("not in the diff".into());
                }
                one.shown = mirror.store.mask(&one.shown);
                raised.push((index, one));
            }
        }
        raised.sort_by_key(|(index, _)| *index);
        Ok(Self { raised: raised.into_iter().map(|(_, one)| one).collect(), earlier, fixed })
    }

    /// Enters the review in the log, gives it its lines and completes its text. Returns what to tell its agent.
    pub(super) fn enter(mut self, log: &mut ReviewLog, review: &mut QueuedReview, now: i64) -> String {
        let said =
            text::cut(&format!("{} {}. {}", review.agent, review.conclusion, review.text), LONGEST_KEPT);
        let (id, agent, before) = (review.id.clone(), review.agent.clone(), log.last_number);
        log.reviews.push(PastReview {
            id: id.clone(),
            agent: agent.clone(),
            commit: review.head.clone(),
            said,
        });
        let mut told = Vec::new();
        for number in
            self.fixed.iter().filter(|number| !log.open().any(|open| open.number == **number)).take(20)
        {
            told.push(format!("There is no open finding {number}."));
        }
        for finding in &mut log.findings {
            if let Some((Whereabouts::At(range), anchor)) = self.earlier.get(&finding.number) {
                (finding.line, finding.anchor) = (range.end, anchor.clone());
            }
        }
        let (mut repeated, mut elsewhere) = (Vec::new(), String::new());
        for mut one in std::mem::take(&mut self.raised) {
            if let Some(old) = self.original(log, &one.finding, &repeated) {
                let is_same_code = has_same_code(old, &one.finding);
                if self.is_lost(old) {
                    let new = one.finding.clone();
                    (old.path, old.line, old.anchor) = (new.path, new.line, new.anchor);
                    old.suggestion.take_if(|_| !is_same_code);
                }
                repeated.push(old.number);
                // A change that people have not seen is news.
                if old.suggestion.is_some() || one.finding.suggestion.is_none() {
                    told.push(format!("Finding {} is open already, so it is not posted again.", old.number));
                    continue;
                }
                old.closed_by = Some(id.clone());
            }
            log.last_number = log.last_number.saturating_add(1);
            let number = log.last_number;
            one.finding =
                Finding { number, review: id.clone(), agent: agent.clone(), at: now, ..one.finding };
            told.extend(
                one.unusable.iter().map(|why| format!("Finding {number}'s change cannot be applied: {why}.")),
            );
            match &one.beside {
                Ok(line) => {
                    review.lines.push(NewLineComment::new(one.finding.path.clone(), *line as u64, one.body()))
                }
                Err(why) => {
                    let place = one.finding.place();
                    elsewhere += &format!("\n\n**On {place}** ({why}):\n\n{}", one.body());
                    told.push(format!("The comment on {place} ({why}) is in the review's text."));
                }
            }
            log.findings.push(one.finding);
        }
        let (mut fixed, mut open) = (String::new(), String::new());
        for old in log.findings.iter_mut().filter(|old| old.number <= before && old.closed_by.is_none()) {
            let is_changed = matches!(self.earlier.get(&old.number), Some((Whereabouts::Changed, _)));
            let is_dropped = is_changed && old.agent == agent && !repeated.contains(&old.number);
            let is_fixed = is_dropped || self.fixed.contains(&old.number);
            let words = tame(&text::line(&old.text, 120), true);
            let entry = format!("\n- Finding {}, {}: {}", old.number, old.place(), text::line(&words, 1_000));
            if is_fixed {
                old.closed_by = Some(id.clone());
                fixed += &entry;
            } else {
                open += &entry;
            }
        }
        review.text = tame(&review.text, true) + &elsewhere;
        for (heading, list) in [("Fixed", fixed), ("Still open", open)] {
            if !list.is_empty() {
                review.text += &format!("\n\n**{heading}**\n{list}");
            }
        }
        told.join(" ")
    }

    fn is_lost(&self, finding: &Finding) -> bool {
        matches!(self.earlier.get(&finding.number), Some((Whereabouts::Changed | Whereabouts::Unknown, _)))
    }

    /// The open finding that `new` repeats: one at its lines, or else one whose own lines were lost.
    fn original<'a>(&self, log: &'a mut ReviewLog, new: &Finding, taken: &[u32]) -> Option<&'a mut Finding> {
        let alike = Vec::from_iter(
            log.open().filter(|old| !self.fixed.contains(&old.number) && old.says_the_same(new)),
        );
        let is_here = |old: &Finding| match self.earlier.get(&old.number) {
            Some((Whereabouts::At(range), _)) => (range.start + 1..=range.end).contains(&new.line),
            _ => old.line == new.line,
        };
        let moved = alike.iter().filter(|old| self.is_lost(old) && !taken.contains(&old.number));
        let here = alike.iter().filter(|old| old.path == new.path && is_here(old));
        let number =
            here.chain(moved.filter(|old| old.path == new.path || has_same_code(old, new))).next()?.number;
        log.findings.iter_mut().find(|old| old.number == number)
    }
}

fn has_same_code(one: &Finding, other: &Finding) -> bool {
    one.anchor.as_ref().zip(other.anchor.as_ref()).is_some_and(|(one, other)| one.has_code_of(other))
}
