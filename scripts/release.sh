#!/usr/bin/env bash
# Packs a release archive: the binary, completions, the manual page, the docs and the examples.
# It prints the archive's path. A file with its checksum lies beside it.
#
#   scripts/release.sh [FOLDER [BINARY]]    FOLDER is target/dist; without BINARY it builds one
set -euo pipefail

[[ $# -le 2 && ${1-} != -* ]] || { echo "usage: scripts/release.sh [FOLDER [BINARY]]" >&2 && exit 2; }
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
folder=$(realpath -m "${1:-$root/target/dist}")
hopgate=${2:-$(cd "$root" && scripts/build.sh --profile dist)}

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
umask 022
install -D "$hopgate" "$staging/new/bin/hopgate"
cd "$staging/new"
read -r _ version < <(bin/hopgate --version)
name=hopgate-$version-$(uname -m)-linux

# put PATH ARGUMENTS...: saves what `hopgate ARGUMENTS` prints under share/.
put() { mkdir -p "share/${1%/*}" && bin/hopgate "${@:2}" >"share/$1"; }
put bash-completion/completions/hopgate completions bash
put zsh/site-functions/_hopgate completions zsh
put fish/vendor_completions.d/hopgate.fish completions fish
put man/man1/hopgate.1 man
mkdir -p share/doc/hopgate
cp -R "$root"/{*.md,LICENSE,docs,examples} share/doc/hopgate
# What running the Compose example in this checkout leaves.
rm -rf share/doc/hopgate/examples/compose/{secrets,.env}

mv "$staging/new" "$staging/$name"
mkdir -p "$folder"
cd "$folder"
tar --create --gzip --file "$name.tar.gz" --sort=name --owner=0 --group=0 --directory "$staging" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$folder/$name.tar.gz"
