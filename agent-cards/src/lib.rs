//! A2A wire types, agent cards and card signing. No I/O.
//!
//! Everything is 1.0 inside, in the types of [`v1`]. [`legacy`] translates to and from 0.3 at the edge.

mod card;
mod endpoint;
mod extension;
pub mod legacy;
mod method;
mod signing;
mod split;

/// The types of A2A 1.0.
pub use a2a as v1;
pub use card::{Card, Security, Skill};
pub use endpoint::{Binding, Endpoint};
pub use extension::{EXTENSION_KEY, EXTENSION_URI, TaskOptions};
pub use method::{Method, Version};
pub use signing::{Signer, SigningError, verify};
pub use split::{EVENT_SIZE, split};
