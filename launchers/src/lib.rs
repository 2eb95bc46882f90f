//! Runs headless coding CLIs in a sandbox and reads their output.
