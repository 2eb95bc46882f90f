//! Runs one turn: claims the task, prepares its folders and briefing, records its events, and concludes it.

mod briefing;
mod claim;
mod conclude;
mod course;
mod drive;
mod folders;

mod inputs;
mod launch;
mod notes;
mod predecessor;
mod prepare;
mod quota;
mod recorder;
mod service;
mod trace;

pub(crate) use self::{drive::launch_at_once, service::Turns};
