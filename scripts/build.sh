#!/usr/bin/env bash
# Builds the binary and prints its path, wherever Cargo's target folder is. Arguments go to `cargo build`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cargo build --locked --package hopgate --message-format=json-render-diagnostics "$@" |
  sed -n 's|.*"executable":"\([^"]*/hopgate\)".*|\1|p'
