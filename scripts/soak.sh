#!/usr/bin/env bash
# Puts mixed tasks through a lasting backlog, and fails if the gateway grows or a mirrored text differs.
# It installs and builds what it needs first. docs/performance.md describes it.
#
#   scripts/soak.sh [TASKS]    default: 200000
#
# HOPGATE_BINARY names a gateway to soak in place of this checkout's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tasks=${1:-200000}
tasks=${tasks//[,_]/}
[[ $# -le 1 && $tasks =~ ^[1-9][0-9]{0,8}$ ]] || { echo "usage: scripts/soak.sh [TASKS], such as 20000" >&2 && exit 2; }
command -v cargo >/dev/null || { echo "soak: cargo is not on PATH. Install Rust: https://rustup.rs" >&2 && exit 1; }
scripts/setup.sh

hopgate=${HOPGATE_BINARY:-$(scripts/build.sh --profile dist)}
export PATH=$PWD/.tools/bin:$PATH HOPGATE_TEST_BINARY=$hopgate HOPGATE_SOAK_TASKS=$tasks
exec cargo test --locked --test integration soak:: -- --nocapture
