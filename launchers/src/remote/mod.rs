//! Publishes an agent of another A2A server, and holds the A2A client that calls it.
//!
//! [`Connection`] adds credentials to HTTP, [`Client`] speaks either version and binding,
//! [`Follower`] reads one task to its end, and [`Remote`] makes a turn of that.

mod client;
mod connection;
mod follow;
mod runner;

pub use client::Client;
pub use connection::{Connection, Credentials, OAuthClient, RemoteError};
pub use follow::{Follower, Progress, text_of};
pub use runner::{Remote, RemoteSettings};
