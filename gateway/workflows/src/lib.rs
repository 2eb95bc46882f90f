//! Pipelines, consensus and the review loop, as pure state machines.
