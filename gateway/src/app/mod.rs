//! Wires dispatch, authentication and the doors together, and runs them. Only the command line uses it.

mod doors;
mod http2;
mod listener;
mod routes;
mod server;
mod streaming;

pub(crate) use self::server::{Running, serve, start};
