//! Starts the servers that the tests talk to, and waits for them, so that a test keeps only what a
//! person would say and see.
//!
//! Everything here panics on what it does not expect. A gateway's log is printed when its test fails.
#![allow(dead_code, unused_imports)]

mod a2a;
mod actions;
mod cable;
mod disk;
mod fakes;
mod forge;
mod gateway;
mod hosts;
mod images;
mod issue;
mod model;
mod postgres;
mod server;
mod stream;
mod task;
pub mod tools;
mod wait;
mod webhooks;

pub use a2a::{Agent, Message, RpcError};
pub use actions::Runner;
pub use cable::Cable;
pub use disk::SmallDisk;
pub use fakes::{Gate, call_tool, costs, fake_cli, reporting, scripted, shell};
pub use forge::{Forge, World, forge_token};
pub use gateway::{Gateway, Output};
pub use hosts::{FakeForge, Host, On};
pub use images::{ARCHITECTURE, ImageRegistry};
pub use issue::{Comment, Issue};
pub use model::{MODEL_KEY, Model, ModelRequest, PICTURES};
pub use postgres::{Postgres, Replicated};
pub use server::Server;
pub use stream::Stream;
pub use task::Task;
pub use tools::{free_port, http, unique};
pub use wait::{eventually, in_time, until};
pub use webhooks::{Webhook, Webhooks};
