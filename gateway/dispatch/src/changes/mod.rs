//! A thread's branch: checked out before a turn, then committed, pushed and perhaps merged after it.

mod apply;
mod author;
mod cancel;
mod commit;
mod conflicts;
mod deliver;
pub(crate) mod entries;
mod finish;
mod git_token;
mod handover;
mod locks;
pub(crate) mod merge;
pub(crate) mod merge_retry;
pub(crate) mod origin;
pub(crate) mod publish;
pub(crate) mod push;
mod refresh;
pub(crate) mod remote;
mod reviewed;
mod revision;
mod rounds;
mod secrets;
mod service;
pub(crate) mod set_aside;
mod share;
mod stage;
mod stalls;
mod submodules;
mod update;

pub(crate) use self::{
    author::author,
    commit::WITHHELD,
    finish::finish,
    handover::{Ready, default_branch, prepare, prepare_check},
    refresh::{Follow, refresh},
    reviewed::recall_reviews,
    revision::Revision,
    rounds::landed,
    service::{Changes, branch, branch_of, checkout, repository_of, seat, workspace},
    share::{with_branch, with_branch_of},
    stage::{advance, report},
    stalls::{is_behind_forge, on_remote},
};
