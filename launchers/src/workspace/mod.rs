//! Git mirrors, checkouts and commits.
//!
//! A [`Mirror`] caches a remote. A [`Branch`] is one thread's own repository, so threads never see each other's
//! unpushed work. A [`Checkout`] is one agent's working folder.
//!
//! Invariant: git reads an agent's files only inside a sandbox. All that comes out is a pack, which is checked.

mod branch;
mod checkout;
mod error;
mod git;
mod mirror;
mod origin;
mod transfer;

pub use branch::{Branch, Followed, Landed};
pub use checkout::{Author, Change, Checkout};
pub use error::GitError;
pub use git::Remote;
pub use mirror::Mirror;
pub use origin::Upstream;

#[cfg(test)]
mod tests;
