//! Workflows as agents, and the review loop.

mod crew;
mod examples;
mod general;
mod loop_conversation;
mod loop_check;
mod loop_crash;
mod loop_forge;
mod loop_github;
mod loop_guards;
mod loop_start;
mod project;
