#!/usr/bin/env bash
# Measures hopgate beside echo servers on the official A2A SDKs, all on loopback.
# It installs and builds what it needs first. docs/performance.md describes the rows.
#
#   scripts/bench.sh [ROW...] [--peers NAME...] [--stored N] [--release-binary FILE] [--plot FILE]
#
# `--profile release` (the default) builds hopgate and the Rust peer as `cargo install` does, and `--profile dist` as for
# the release archive. HOPGATE_BINARY names a gateway of that profile to measure in place of this checkout's.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools peers=$root/tests/benchmarks/peers

profile=release options=()
while (($#)); do
  case $1 in
    --profile) profile=${2-} && shift $(($# > 1)) ;;
    --profile=*) profile=${1#*=} ;;
    *) options+=("$1") ;;
  esac
  shift
done
[[ $profile == release || $profile == dist ]] || { echo "bench: --profile takes release or dist" >&2 && exit 2; }

command -v cargo >/dev/null || { echo "bench: cargo is not on PATH. Install Rust: https://rustup.rs" >&2 && exit 1; }
"$root/scripts/setup.sh"

[[ -x $tools/bench-python/bin/pip ]] || "$tools/bin/python3" -m venv "$tools/bench-python"
"$tools/bench-python/bin/pip" install --quiet --disable-pip-version-check --requirement "$peers/requirements.txt" >&2
cargo build --profile "$profile" --locked --manifest-path "$peers/rust/Cargo.toml" --target-dir "$tools/bench-rust"

hopgate=${HOPGATE_BINARY:-$("$root/scripts/build.sh" --profile "$profile")}
export BENCH_PROFILE=$profile
PYTHONPATH=$root/scripts exec "$tools/bin/python3" -B "$root/tests/benchmarks/main.py" "${options[@]}" --binary "$hopgate"
