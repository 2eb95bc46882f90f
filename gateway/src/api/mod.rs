//! The gateway's own HTTP routes: administration, memory, OAuth, health and the forge's webhook.

pub(crate) mod admin;
pub(crate) mod environments;
mod export;
mod health;
mod memory;
mod oauth;
pub(crate) mod triggers;
pub(crate) mod usage;
mod webhook;

use std::sync::Arc;

use axum::Router;

use crate::state::Gateway;

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .merge(admin::routes())
        .merge(environments::routes())
        .merge(health::routes())
        .merge(memory::routes())
        .merge(oauth::routes())
        .merge(triggers::routes())
        .merge(triggers::admin_routes())
        .merge(usage::routes())
        .merge(webhook::routes())
}
