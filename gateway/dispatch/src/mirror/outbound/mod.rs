//! The mirror's writes: turns the entries of a thread's lane into issues, comments, reviews, labels and pull requests.

mod attempt;
mod check_logs;
mod comments;
mod deliver;
pub(super) mod duplicates;
mod files;
mod issue;
mod line_answers;
mod poster;
mod progress;
mod review;
mod review_trigger;
mod steps;

pub(crate) use self::deliver::deliver;
