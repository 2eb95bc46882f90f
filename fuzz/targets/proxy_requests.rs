//! What an agent writes to its sandbox's proxy.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hopgate_launchers::fuzz::proxy_requests(bytes));
