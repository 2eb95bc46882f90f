//! The main job: a request through either door runs a CLI in the sandbox, is stored, is mirrored to an
//! issue, and stops at the hop cap.

mod at_once;
mod bad_input;
mod cancel;
mod cards;
mod command_line;
mod crash;
mod doors;
mod examples;
mod hops;
mod isolation;
mod real_clis;
mod repeats;
mod results;
mod scheduling;
mod streams;
mod waits;

const ECHO: &str = "\n[agents.echo]\nlauncher = \"echo\"\n";

/// A client whose token is [`token`] of its name. A test can append more keys.
fn client(name: &str) -> String {
    format!("\n[clients.{name}]\ntoken = {:?}\nrequests_per_minute = 0\n", token(name))
}

fn token(client: &str) -> String {
    format!("token-of-{client}-0123456789abcdef0123456789")
}
