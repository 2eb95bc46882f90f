#!/usr/bin/env bash
# Reruns the CLI suite against the newest release of each vendor CLI, and lists what changed.
#
#   scripts/newest_clis.sh           the versions, then the tests that fail with the newest
#   scripts/newest_clis.sh --list    only the versions; it installs nothing
#
# The releases go into .tools/clis-newest (about 2 GB), and the pins stay as they are.
# The model is the stand-in, so this needs no key and costs nothing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() { echo "newest_clis: $*" >&2 && exit 1; }

[[ $* == "" || $* == --list ]] || { echo "usage: scripts/newest_clis.sh [--list]" >&2 && exit 2; }
[[ $* == --list ]] || scripts/setup.sh
[[ -x .tools/bin/node ]] || die "there is no .tools/bin/node: run scripts/setup.sh"
PATH=$PWD/.tools/bin:$(dirname "$(realpath .tools/bin/node)"):$PATH

pins=$(node -e '
  for (const file of process.argv.slice(1))
    for (const pin of Object.entries(require(file).dependencies)) console.log(...pin)
' "$PWD"/scripts/pins/clis-*/package.json)

releases=() changed=0
printf '%-28s %-12s %s\n' package pinned newest
while read -r package pinned; do
  newest=$(npm view --no-update-notifier "$package@latest" version </dev/null) || die "npm has no $package"
  releases+=("$package@$newest")
  if [[ $newest == "$pinned" ]]; then newest=same; else changed=1; fi
  printf '%-28s %-12s %s\n' "$package" "$pinned" "$newest"
done <<<"$pins"
((changed)) || { echo "Nothing has changed." && exit 0; }
[[ $* == "" ]] || exit 0

folder=$(realpath .tools)/clis-newest
rm -rf "$folder"
mkdir -p "$folder/clis"
# Grok's install script would otherwise write to ~/.grok.
GROK_HOME=$folder/grok npm install --prefix "$folder" --no-update-notifier --no-audit --no-fund --loglevel=error \
  "${releases[@]}" >&2
for pinned in .tools/clis/*; do
  program=$(realpath -e "$folder/node_modules/.bin/${pinned##*/}") || die "no release has ${pinned##*/} any more"
  ln -s "$program" "$folder/clis/${pinned##*/}"
done

log=$folder/tests.log
echo "Running the suite. Its output goes to $log"
if HOPGATE_TEST_CLIS=clis-newest/clis cargo test --locked --workspace --test integration -- \
  fleet:: main_job::real_clis:: environments::images:: --skip each_pinned_cli >"$log" 2>&1; then
  echo "Every test passes with the newest releases."
else
  grep -q '^test result' "$log" || die "the suite did not run: see $log"
  echo "These fail with the newest releases:"
  sed -n 's/^test \(.*\) \.\.\. FAILED$/  \1/p' "$log" | sort
  exit 1
fi
