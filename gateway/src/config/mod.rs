//! The config file: read, checked, and turned into what each part of the gateway is started with.
//!
//! Reading has two steps. [`ConfigFile`] is the parsed text, which is all that a client command needs.
//! [`ConfigFile::resolve`] then looks up secrets and checks the names against each other.

mod access;
mod agents;
mod environments;
mod file;
mod forge;
mod git;
mod grpc;
mod limits;
mod memory;
mod outline;
mod registries;
mod repos;
mod resolved;
mod resolver;
mod schema;
mod sign_on;
mod source;
mod start_only;
mod storage;
mod telemetry;
mod triggers;
mod values;
mod warnings;
mod workflows;

pub(crate) use self::{
    access::{ClientConfig, Holder, IssuerConfig, SCOPES},
    agents::AgentConfig,
    file::{ConfigFile, USUAL_FILE},
    limits::ConnectionLimits,
    outline::{Outline, Reloaded},
    resolved::Config,
    schema::schema,
    sign_on::{LONGEST_SESSION, SignOnConfig},
    source::{ConfigError, suggestion},
    start_only::StartOnly,
    telemetry::Collector,
    values::{Address, Listen, normalize_name},
    workflows::BUILT_IN_LOOP,
};
