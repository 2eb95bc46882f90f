//! The `hopgate` binary.

fn main() {}
