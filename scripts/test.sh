#!/usr/bin/env bash
# Runs every check: formatting, lints, the API docs and all tests. It installs what they need first.
# A failing check does not stop the later ones; the last line names all that failed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

command -v cargo >/dev/null || { echo "test: cargo is not on PATH. Install Rust: https://rustup.rs" >&2 && exit 1; }
# Installing mostly waits for the network, so the build begins beside it. The checks below report what it fails on.
set -m
cargo test --locked --workspace --no-run </dev/null &>/dev/null &
set +m
trap 'kill -- -$! 2>/dev/null || true' EXIT
scripts/setup.sh
wait $! || true
trap - EXIT
export PATH=$PWD/.tools/bin:$PATH
# The integration tests mostly wait for other processes, so more of them than there are cores run at once.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) + 2))}

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

mapfile -t shell_scripts < <(find .ci/run scripts examples tests -name '*.sh' -o -path .ci/run)
# Those that lean most on the ledger. All of them on PostgreSQL would take CI over its hour.
ledger_tests=(
  main_job:: memory:: changes::{approvals,audit,budgets,reviews,story}:: workflows::{general,loop_crash}::
  forge::{audit,catch_up,mention_limit,mirror,recreated,restore}::
  usage::sums usage::pulls::pull_requests_are_followed_on_github traces::a_trace_goes_on
)

check rustfmt cargo fmt --all --check
check "rustfmt outside the workspace" rustfmt --edition 2024 --check fuzz/targets/*.rs tests/benchmarks/peers/rust/src/*.rs
check shellcheck shellcheck "${shell_scripts[@]}"
check "ruff format" ruff format --check --quiet
check ruff ruff check --quiet
check mypy mypy --python-executable .tools/python-a2a-1/bin/python
check "mypy on the fake forges" mypy --python-executable .tools/python-forges/bin/python \
  tests/support/fake_forges/*.py tests/support/fake_forges/*/*.py
check clippy cargo clippy --locked --workspace --all-targets -- -D warnings
check rustdoc env RUSTDOCFLAGS=-Dwarnings cargo doc --locked --workspace --no-deps
check tests cargo test --locked --workspace --no-fail-fast
check "tests on PostgreSQL" env HOPGATE_TEST_DATABASE=postgres \
  cargo test --locked --workspace --test integration -- "${ledger_tests[@]}"

if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}" >&2
  exit 1
fi
echo "All checks passed."
