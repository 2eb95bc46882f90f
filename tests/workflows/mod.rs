//! Workflows as agents, and the review loop.

pub mod crew;
mod examples;
mod general;
mod loop_check;
mod loop_conversation;
mod loop_crash;
mod loop_forge;
mod loop_github;
mod loop_guards;
mod loop_start;
mod project;
