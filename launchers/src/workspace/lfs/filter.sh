#!/bin/sh
# Git's `clean` and `smudge` filter for LFS files, so that a sandbox needs neither git-lfs nor a network.
# It reads the files that the gateway fetched, which lie beside it, and keeps new ones where git-lfs would.
set -eu
fetched=${0%/*}/lfs/objects
own=$(git rev-parse --git-common-dir)/lfs
version='version https://git-lfs.github.com/spec/v1'

file=$( (mkdir -p "$own/tmp" && mktemp "$own/tmp/XXXXXX") 2>/dev/null || mktemp)
trap 'rm -f "$file"' EXIT
cat >"$file"
size=$(($(wc -c <"$file")))
oid=
if [ "$size" -le 1024 ] && [ "$(head -n 1 "$file" | tr -d '\0')" = "$version" ]; then
    oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$file")
fi
place() { printf '%.2s/%.2s/%s' "$1" "${1#??}" "$1"; }

if [ "$1" = smudge ] && [ -n "$oid" ]; then
    for store in "$fetched" "$own/objects"; do
        if [ -f "$store/$(place "$oid")" ]; then
            cat "$store/$(place "$oid")"
            exit
        fi
    done
elif [ "$1" = clean ] && [ -z "$oid" ] && [ "$size" -gt 0 ]; then
    oid=$(sha256sum <"$file")
    oid=${oid%% *}
    kept=$own/objects/$(place "$oid")
    # In a read-only checkout nothing can be committed, so nothing needs to be kept.
    if [ ! -f "$fetched/$(place "$oid")" ] && [ -w "${own%/*}" ]; then
        mkdir -p "${kept%/*}"
        mv -f "$file" "$kept"
    fi
    printf '%s\noid sha256:%s\nsize %s\n' "$version" "$oid" "$size"
    exit
fi
cat "$file"
