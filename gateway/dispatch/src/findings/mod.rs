//! What agents' reviews have found in a pull request, and where those lines are now.

mod anchor;
mod log;

pub(crate) use self::{
    anchor::{Anchor, LARGEST_FILE, Lines, Whereabouts},
    log::{Finding, PastReview, ReviewLog, reviewed_thread},
};
