//! What can go wrong with the ledger.

use std::path::PathBuf;

/// A ledger failure. A write that fails changes nothing, unless the answer to its commit was lost on the network.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process holds the data folder.
    #[error("another gateway is using the data folder {0}; stop it, or choose another --data-dir")]
    InUse(PathBuf),
    /// The data folder cannot be used.
    #[error(
        "cannot use the data folder {path}: {cause}; check its permissions, or choose another --data-dir"
    )]
    Folder {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// A later version wrote this ledger.
    #[error(
        "the ledger has format {found}, and this hopgate reads formats up to {known}; \
         upgrade hopgate (the ledger was not changed)"
    )]
    NewerFormat {
        /// The ledger's format.
        found: u32,
        /// The newest that this version reads.
        known: u32,
    },
    /// The database failed in a way that may pass, such as a full disk or a lost connection.
    #[error("the ledger failed: {0}")]
    Database(String),
    /// A row is not what this version wrote.
    #[error("the ledger holds a row that cannot be read ({0}); run `hopgate audit verify`")]
    Corrupt(String),
    /// `database_url` cannot be read.
    #[error("`database_url` is not a PostgreSQL address; write it as postgres://USER:PASSWORD@HOST/DATABASE")]
    Address,
    /// This node has lost touch with the shared ledger.
    #[error(
        "this node has lost its lease on the database and is taking a new one; try again, or use another node"
    )]
    NoLease,
    /// A ledger cannot be copied.
    #[error("{0}")]
    Copy(String),
    /// The ledger has shut down.
    #[error("the gateway is stopping; try again when it is back")]
    Closed,
    /// The database refused a statement, and would refuse it again.
    #[error("the ledger refused a statement: {0}")]
    Statement(String),
    /// An option in `database_url` cannot be used.
    #[error("`database_url` cannot be used: {0}")]
    AddressOption(String),
    /// Nodes of an earlier version use this ledger, and could not go on in the new format. These are their names.
    #[error(
        "an older hopgate runs on this ledger as {0}; stop every older node, or wait for its lease to run out, and \
         then start the upgraded ones (the ledger was not changed)"
    )]
    OlderNodes(String),
}

impl Error {
    /// Whether the same work may succeed if it is tried again later.
    ///
    /// [`Error::NoLease`] is not transient: what was asked under one lease must not be done under the next.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Database(_))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
