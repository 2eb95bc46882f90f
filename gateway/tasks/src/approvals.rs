//! Puts an action before the policy and a person, and takes the person's answer.

pub use crate::{
    answers::{answer, answer_as, expire_due},
    gate::{Gate, gate},
};
