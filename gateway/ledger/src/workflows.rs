//! The state of workflows.
