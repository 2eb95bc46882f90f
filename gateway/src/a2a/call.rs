//! One authenticated call, which every operation works on.

use hopgate_agent_cards::{Version, v1::A2AError};
use hopgate_dispatch::Scope;

use crate::{auth::Identity, directory::Published, error::ApiError, state::Gateway};

pub(super) struct Call<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) identity: &'a Identity,
    /// `None` under `/tasks`, which spans all agents.
    pub(super) agent: Option<&'a Published>,
    pub(super) version: Version,
    pub(super) headers: &'a axum::http::HeaderMap,
}

impl Call<'_> {
    pub(super) fn agent(&self) -> Result<&Published, ApiError> {
        self.agent.ok_or_else(|| {
            A2AError::unsupported_operation("this call needs an agent; make it under /agents/NAME").into()
        })
    }

    pub(super) fn require(&self, scope: Scope) -> Result<(), ApiError> {
        if self.identity.caller.scopes.contains(&scope) {
            Ok(())
        } else {
            Err(self.gateway.auth.missing_scope(scope))
        }
    }

    pub(super) fn checked<T>(&self, result: Result<T, hopgate_dispatch::Error>) -> Result<T, ApiError> {
        result.map_err(|error| self.gateway.refusal(error))
    }
}
