//! Who is calling. A bearer token becomes an [`Identity`]; what that caller may do is decided in dispatch.

mod authenticator;
mod builtin;
mod claims;
mod client;
mod discovery;
mod jwt;
mod keys;
mod limits;
mod person;
mod probe;
mod provider;
mod sign_on;

pub(crate) use self::{
    authenticator::{Authenticator, credential},
    builtin::{BuiltIn, JWKS_PATH, RESOURCE_PATH, TOKEN_PATH},
    client::Identity,
    limits::StreamSlot,
    probe::probe_issuer,
    sign_on::{Attempt, CALLBACK_PATH, Callback},
};
