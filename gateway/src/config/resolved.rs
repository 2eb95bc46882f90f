//! A checked config, with its secrets looked up.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use hopgate_dispatch::Settings;
use hopgate_launchers::address::HostList;

use super::{
    access::{ClientConfig, IssuerConfig},
    agents::AgentConfig,
    limits::ConnectionLimits,
    telemetry::Collector,
    values::Address,
};
use crate::data_folder::DataFolder;

/// A config that is fit to start a gateway.
pub(crate) struct Config {
    /// `None` if no config was named.
    pub(crate) file: Option<PathBuf>,
    pub(crate) listen: SocketAddr,
    pub(crate) public_url: Option<Address>,
    pub(crate) grpc_address: super::grpc::GrpcAddress,
    pub(crate) data_folder: DataFolder,
    pub(crate) agents: Vec<AgentConfig>,
    pub(crate) default_agent: String,
    pub(crate) clients: Vec<ClientConfig>,
    pub(crate) issuers: Vec<IssuerConfig>,
    pub(crate) advertised_scopes: Vec<String>,
    pub(crate) push_hosts: HostList,
    pub(crate) limits: ConnectionLimits,
    pub(crate) streams_per_client: usize,
    pub(crate) token_lifetime: Duration,
    /// Where traces go.
    pub(crate) collector: Option<Collector>,
    /// All that dispatch is started with, but for the pusher and the tracer.
    pub(crate) settings: Settings,
    /// The file that `database_url` was read from.
    pub(super) database_url_file: Option<PathBuf>,
    /// What is allowed but probably not meant.
    pub(super) cautions: Vec<String>,
}
