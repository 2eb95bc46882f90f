//! A2A in all its bindings, and OAuth.

mod interop;
