//! A CLI's output, through every reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hopgate_launchers::fuzz::cli_events(bytes));
