//! Every CLI, the sandbox and honest outcomes.
