#!/usr/bin/env bash
# Measures hopgate, built as for the release archive, beside echo servers on the official A2A SDKs, all on loopback.
# It installs and builds what it needs first. docs/performance.md describes the rows.
#
#   scripts/bench.sh [ROW...] [--peers NAME...] [--stored N] [--plot FILE]
#
# HOPGATE_BINARY names a gateway to measure in place of this checkout's.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools peers=$root/tests/benchmarks/peers

command -v cargo >/dev/null || { echo "bench: cargo is not on PATH. Install Rust: https://rustup.rs" >&2 && exit 1; }
"$root/scripts/setup.sh"

[[ -x $tools/bench-python/bin/pip ]] || "$tools/bin/python3" -m venv "$tools/bench-python"
"$tools/bench-python/bin/pip" install --quiet --disable-pip-version-check --requirement "$peers/requirements.txt" >&2
cargo build --release --locked --manifest-path "$peers/rust/Cargo.toml" --target-dir "$tools/bench-rust"

hopgate=${HOPGATE_BINARY:-$("$root/scripts/build.sh" --profile dist)}
PYTHONPATH=$root/scripts exec "$tools/bin/python3" -B "$root/tests/benchmarks/main.py" "$@" --binary "$hopgate"
