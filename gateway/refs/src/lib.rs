//! Typed names of forges, repositories, issues and commits.
//!
//! Text that a person typed goes through `FromStr`, which checks it. Text that the ledger, git or a forge gave goes
//! through `stored`, which cannot fail. Nothing here asks a forge whether a name exists.

mod checks;
mod commit;
mod error;
mod forge;
mod item;
mod repo;
mod repository;

pub use checks::Checks;
pub use commit::CommitId;
pub use error::RefError;
pub use forge::ForgeName;
pub use item::{ItemKind, ItemRef};
pub use repo::{RepoId, RepoRef};
pub use repository::Repository;

#[cfg(test)]
mod tests;
