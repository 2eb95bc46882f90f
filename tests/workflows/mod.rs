//! Workflows and the review loop.
