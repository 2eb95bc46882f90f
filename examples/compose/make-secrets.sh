#!/usr/bin/env bash
# Fills secrets/ with random passwords, and with the API key from standard input. It keeps each file that is there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# Compose mounts each file with its owner and mode from this machine, and each container has another user.
# So all may read the files, and the folder keeps this machine's other users out.
install -d -m 700 secrets
umask 022
chmod -R a+rX config databases.sql

keep() { [[ -s secrets/$1 ]] || printf %s "$2" >"secrets/$1"; }

for name in postgres_password gitea_database_password gitea_secret_key hopgate_database_password; do
  password=$(od -An -vN32 -tx1 /dev/urandom | tr -d ' \n')
  keep "$name" "$password"
done
keep hopgate_database_url "postgres://hopgate:$(<secrets/hopgate_database_password)@postgres/hopgate"

if [[ ! -s secrets/anthropic_api_key ]]; then
  read -rsp "Anthropic API key: " key || true
  [[ ! -t 0 ]] || echo >&2
  key=${key//[[:space:]]/}
  [[ -n $key ]] || { echo "make-secrets: no API key was given. Run this again and paste one." >&2 && exit 1; }
  keep anthropic_api_key "$key"
fi
echo "The secrets are in $PWD/secrets."
