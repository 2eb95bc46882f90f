#!/usr/bin/env bash
# Shows hopgate at work, with no API key: a throwaway Gitea, the gateway, and the real Claude Code and
# Codex against a scripted model. It installs and builds what it needs first.
#
#   scripts/demo.sh [--keep]    --keep leaves it all running
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

[[ $# -eq 0 || $* == --keep ]] || { echo "usage: scripts/demo.sh [--keep]" >&2 && exit 2; }
command -v cargo >/dev/null || { echo "demo: cargo is not on PATH. Install Rust: https://rustup.rs" >&2 && exit 1; }
scripts/setup.sh demo

hopgate=$(scripts/build.sh)
exec .tools/bin/python3 -B scripts/demo.py "$hopgate" "$@"
