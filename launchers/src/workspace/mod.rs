//! Git mirrors, checkouts and commits.
//!
//! A [`Mirror`] caches a remote. A [`Branch`] is one thread's own repository, so threads never see each other's
//! unpushed work. A [`Checkout`] is one agent's working folder, with a `.git` that the agent may write.
//!
//! Invariant: git reads an agent's files only inside a sandbox. All that comes out is a pack, which is checked,
//! and every commit that an agent made is written anew before it joins the branch.

mod branch;
mod checkout;
mod commit;
mod conflicts;
mod describe;
mod diff;
mod edit;
mod error;
mod follow;
mod fork;
mod git;
mod history;
mod inside;
mod land;
mod lfs;
mod lifeline;
mod lock;
mod mirror;
mod mix;
mod origin;
mod partial;
mod push;
mod rebuild;
mod refs;
mod remote;
mod replay;
mod signing;
mod store;
mod submodules;
mod transfer;
mod unfinished;

pub use branch::{Branch, Landed};
pub use checkout::{Change, Checkout, SubmoduleEdit, Work};
pub use commit::{Author, Commit};
pub use describe::Outline;
pub use error::GitError;
pub use follow::{Followed, Following};
pub use fork::DiffSize;
pub use land::{Landing, Merged};
pub use mirror::Mirror;
pub use origin::Upstream;
pub use push::Target;
pub use remote::{Remote, TokenSource};
pub use signing::SigningKey;
pub use submodules::Submodule;

#[cfg(test)]
mod tests;
