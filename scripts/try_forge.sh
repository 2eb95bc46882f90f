#!/usr/bin/env bash
# Runs the contract suite against a real forge, in a scratch repository that you name.
#
#   OWNER_TOKEN=… BOT_TOKEN=… scripts/try_forge.sh gitea|forgejo|github|gitlab URL OWNER/NAME
#
# The repository needs a commit on `main`. OWNER_TOKEN is of an account that administers it, and BOT_TOKEN of another
# that may write to it. The tests leave issues, pull requests, branches and statuses there, and merge into `main`.
# On Gitea and Forgejo it must be public.
set -euo pipefail
if (($# != 3)) || [[ ! ${1,,} =~ ^(gitea|forgejo|github|gitlab)$ || -z ${OWNER_TOKEN-} || -z ${BOT_TOKEN-} ]]; then
  sed -n '2,8s/^# \?//p' "${BASH_SOURCE[0]}" >&2
  exit 2
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup.sh

# The parts that rename or delete the repository, or need our own organisation or a public address, are left out.
HOPGATE_TRY_KIND=${1,,} HOPGATE_TRY_URL=$2 HOPGATE_TRY_REPO=$3 \
  exec cargo test --locked --workspace --test integration -- forge::contract::on_gitea::anywhere:: --test-threads 1
