#!/usr/bin/env bash
# Runs the official A2A conformance kit against a throwaway gateway. docs/conformance.md describes it.
#
#   scripts/conformance.sh KIT ARGUMENT...    KIT is a checkout with a .venv; the arguments go to its run_tck.py
#
# HOPGATE_BINARY names a gateway to test in place of this checkout's.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

die() { echo "conformance: $1" >&2 && exit 2; }
[[ $# -ge 2 ]] || die "usage: scripts/conformance.sh KIT --sut-host http://127.0.0.1:9999"
[[ -f $1/run_tck.py && -x $1/.venv/bin/python ]] || die "$1 needs run_tck.py and .venv. See docs/conformance.md."
[[ -x $root/.tools/bin/nginx ]] || die "nginx is missing. Run scripts/setup.sh."
kit=$(realpath "$1")
hopgate=$(realpath -e "${HOPGATE_BINARY:-$(cd "$root" && scripts/build.sh)}")

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp "$root"/tests/conformance/* "$folder"
cd "$folder"
[[ ${*:2} == *mandatory* ]] || sed -i /getAuthenticatedExtendedCard/d nginx.conf

# The kit registers webhooks on outside hosts, so it gets only loopback.
env -i HOME="$folder" PATH="$kit/.venv/bin:$root/.tools/bin:/usr/bin:/bin" LANG=C.UTF-8 \
  bwrap --dev-bind / / --unshare-net \
  bash -euo pipefail -s "$hopgate" "$kit" "${@:2}" <<'SCRIPT'
trap 'kill $(jobs -p); wait' EXIT
"$1" --config hopgate.toml --data-dir data serve 2>gateway.log &
nginx -p "$PWD" -e stderr -c nginx.conf 2>nginx.log &
curl -fs -o /dev/null --retry 30 --retry-delay 1 --retry-all-errors http://127.0.0.1:9999/readyz ||
  { cat gateway.log nginx.log >&2 && exit 1; }
cd "$2"
python run_tck.py "${@:3}" </dev/null
SCRIPT
