//! The A2A door: JSON-RPC in 1.0 and 0.3, HTTP+JSON and gRPC. All of them call the one [`service`].

mod call;
mod cards;
mod grpc;
mod jsonrpc;
mod negotiation;
mod params;
mod parts;
mod push;
mod rest;
mod search;
mod service;
mod stream;
mod wire;

use std::sync::Arc;

use axum::{
    Router,
    routing::{any, get, post},
};

pub(crate) use self::{push::Pusher, wire::describe};
use crate::state::Gateway;

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/.well-known/agent-card.json", get(cards::default_card))
        .route("/agents", get(cards::directory))
        .route("/agents/", get(cards::directory))
        .route("/agents/.well-known/agent-card.json", get(cards::nameless))
        .route("/agents/{name}", get(cards::card).post(jsonrpc::handle))
        .route("/agents/{name}/", get(cards::card).post(jsonrpc::handle))
        .route("/agents/{name}/.well-known/agent-card.json", get(cards::card))
        .route("/agents/{name}/{*path}", any(rest::for_agent))
        .route("/tasks", any(rest::for_any_agent))
        .route("/tasks:search", get(search::handle))
        .route("/tasks/{*path}", any(rest::for_any_agent))
        .route(grpc::ROUTE, post(grpc::handle))
}
