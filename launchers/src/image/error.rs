//! Why an image cannot be used, and what a person can do about it.

use std::io;

use bytesize::ByteSize;

use crate::{Failure, FailureKind, text};

/// An image that cannot be used. Its text holds no secret and no path of the host.
#[derive(Debug, thiserror::Error)]
#[error("the image `{name}` cannot be used: {problem}")]
pub struct ImageError {
    name: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("that is not an image's name ({0})")]
    BadName(String),
    #[error("it is not among the gateway's `environments.images`")]
    NotAllowed,
    #[error("its registry does not answer ({0})")]
    Unreachable(String),
    #[error("its registry refuses access")]
    Refused,
    #[error("its registry does not have it")]
    Missing,
    #[error("it is not for {wanted}, only for {offered}")]
    Platform { wanted: String, offered: String },
    #[error("what its registry sent does not match its digest")]
    Digest,
    #[error("{0}")]
    Malformed(String),
    #[error("it unpacks to more than {}", ByteSize(*.0))]
    TooLarge(u64),
    #[error("it could not be stored: {0}")]
    Disk(#[from] io::Error),
}

impl ImageError {
    pub(super) fn new(name: impl ToString, problem: Problem) -> Self {
        Self { name: text::one_line(&name.to_string()), problem }
    }

    fn remedy(&self) -> &'static str {
        match self.problem {
            Problem::BadName(_) => "Write `image` as `HOST/PATH:TAG`, with the path in lower case.",
            Problem::NotAllowed => "Name another image, or ask the operator to add this one to that list.",
            Problem::Unreachable(_) => {
                "Check the image's host name and the gateway's network, then ask again. \
                 Only a registry on loopback may use plain HTTP."
            }
            Problem::Refused => {
                "Check the image's name. If it is private, the operator gives its login in a \
                 `[registries.NAME]` table whose `url` has that host and whose `repos` has this repository."
            }
            Problem::Missing => "Correct `image`, or push that image.",
            Problem::Platform { .. } => "Build the image for the gateway's platform too.",
            Problem::Digest => {
                "Push the image again, and check what lies between the gateway and the registry."
            }
            Problem::Malformed(_) => "Build and push the image again, or name another.",
            Problem::TooLarge(_) => {
                "Use a smaller image, or ask the operator to raise `environments.cache_size`."
            }
            Problem::Disk(_) => "Check the space in the gateway's data folder.",
        }
    }
}

impl From<ImageError> for Failure {
    fn from(error: ImageError) -> Self {
        Self::new(FailureKind::Environment, error.to_string(), error.remedy())
    }
}
