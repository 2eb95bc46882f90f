#!/usr/bin/env bash
# Installs what the demo and the checks need into .tools, at pinned versions. Safe to run again.
#
#   scripts/setup.sh         everything (about 4 GB)
#   scripts/setup.sh demo    Gitea, Node, bubblewrap, git, Claude Code, Codex and one sample project
#
# System packages come from apt, through sudo unless you are root. Gitea, Node and opa come from PATH
# if recent enough, else from conda-forge if a conda tool exists, else from the maker's release.
# PostgreSQL, nginx, Redis, git-lfs, crane, Go and Maven come from conda-forge, else from apt; gh and glab from conda-forge.
# The vendor CLIs never come from PATH: yours may hold a login.
set -euo pipefail

readonly GITEA_VERSION=1.25.5 NODE_VERSION=24.16.0 OPA_VERSION=1.17.0
readonly POSTGRES_VERSION=18.6 PGVECTOR_VERSION=0.8.1 NGINX_VERSION=1.31.1
readonly REDIS_VERSION=8.8.0 GIT_LFS_VERSION=3.7.1 CRANE_VERSION=0.21.6 GO_VERSION=1.26.3 MAVEN_VERSION=3.9.16
readonly GH_VERSION=2.102.0 GLAB_VERSION=1.91.0 GHES_VERSION=3.19
readonly FORGEJO_API_VERSION=0.12.0
readonly COMPOSE_VERSION=5.5.1

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
pins=$root/scripts/pins

say() { echo "setup: $*" >&2; }
die() { say "$@" && exit 1; }
have() { command -v "$1" >/dev/null; }

# Links a program into .tools/bin, the one folder that tests and scripts put on PATH.
expose() { ln -sfn "$(realpath "$2")" "$tools/bin/$1"; }

# at_least MINIMUM COMMAND...: whether the first version number that COMMAND prints is MINIMUM or later.
at_least() {
  local printed
  printed=$("${@:2}" 2>/dev/null) && [[ $printed =~ [0-9]+\.[0-9]+ ]] &&
    printf '%s\n' "$1" "${BASH_REMATCH[0]}" | sort --check=quiet --version-sort
}

# once NAME PIN COMMAND...: fills .tools/NAME with COMMAND, unless a finished install had the same pin.
once() {
  local folder=$tools/$1 pin
  pin=$(sha256sum <<<"$folder $2")
  [[ -f $folder/.pin && $(<"$folder/.pin") == "$pin" ]] && return
  say "installing $1"
  rm -rf "$folder"
  "${@:3}" "$folder"
  echo "$pin" >"$folder/.pin"
}

apt_install() {
  local as_root=()
  have apt-get || die "there is no apt-get here. Install these and run again: $*"
  if ((EUID != 0)); then
    have sudo || die "there is no sudo here. As root, run: apt-get install $*"
    as_root=(sudo)
  fi
  say "installing with apt: $*"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

has_static_busybox() { have busybox && ! ldd "$(command -v busybox)" >/dev/null 2>&1; }

system_packages() {
  local missing=()
  have bwrap || missing+=(bubblewrap)
  have git || missing+=(git)
  have curl || missing+=(curl)
  have cc || missing+=(build-essential)
  have xz || missing+=(xz-utils)
  have setpriv || missing+=(util-linux)
  have python3 || missing+=(python3)
  have ssh-keygen || missing+=(openssh-client)
  have openssl || missing+=(openssl)
  [[ -s /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
  if [[ $wanted == all ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    have systemd-analyze || missing+=(systemd)
    have chromium || missing+=(chromium)
    has_static_busybox || missing+=(busybox-static)
    have mmdebstrap || missing+=(mmdebstrap debian-archive-keyring)
    have umoci || missing+=(umoci)
    ((EUID == 0)) || have newuidmap || missing+=(uidmap)
  fi
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

check_sandbox() {
  bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc --dev /dev true ||
    die "bubblewrap cannot make a sandbox here. On Ubuntu 24.04 it needs an AppArmor profile, and in a" \
      "container it needs user namespaces and an unmasked /proc: see docs/security.md."
}

# download URL CHECKSUMS_URL FILE: fetches URL and holds it against the checksum that its maker published.
download() {
  local sum
  curl -fsSL --retry 3 -o "$3" "$1" || die "could not download $1"
  sum=$(curl -fsSL --retry 3 "$2" | awk -v name="${1##*/}" '$2 == name || $2 == "*" name || NF == 1 { print $1 }')
  sha256sum --check --status <<<"$sum  $3" || die "$1 does not match the checksum in $2"
}

# architecture X86_NAME ARM_NAME: what a maker calls this machine.
architecture() {
  case $(uname -m) in
  x86_64) echo "$1" ;;
  aarch64) echo "$2" ;;
  *) die "no release for $(uname -m): put gitea, node and opa on PATH" ;;
  esac
}

from_release() {
  local program=$1 folder=$2 url
  mkdir -p "$folder/bin"
  case $program in
  gitea)
    url=https://dl.gitea.com/gitea/$GITEA_VERSION/gitea-$GITEA_VERSION-linux-$(architecture amd64 arm64)
    download "$url" "$url.sha256" "$folder/bin/gitea"
    ;;
  opa)
    url=https://github.com/open-policy-agent/opa/releases/download/v$OPA_VERSION
    url+=/opa_linux_$(architecture amd64 arm64)_static
    download "$url" "$url.sha256" "$folder/bin/opa"
    ;;
  node)
    url=https://nodejs.org/dist/v$NODE_VERSION/node-v$NODE_VERSION-linux-$(architecture x64 arm64).tar.xz
    download "$url" "${url%/*}/SHASUMS256.txt" "$folder/node.tar.xz"
    tar -xf "$folder/node.tar.xz" -C "$folder" --strip-components=1 --no-same-owner
    rm "$folder/node.tar.xz"
    ;;
  esac
  chmod +x "$folder/bin/$program"
}

# from_conda FOLDER PACKAGE...: fails where there is no conda tool, or it cannot install them.
from_conda() {
  local conda
  for conda in micromamba mamba conda; do
    have "$conda" || continue
    "$conda" create --yes --quiet --prefix "$1" --override-channels -c conda-forge "${@:2}" && return
    say "$conda could not install ${*:2}; trying another source"
    rm -rf "$1"
    break
  done
  return 1
}

from_conda_or_release() { from_conda "$3" "$2" || from_release "$1" "$3"; }

install_postgres() {
  local servers major
  from_conda "$1" "postgresql=$POSTGRES_VERSION" "pgvector=$PGVECTOR_VERSION" && return
  compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || apt_install postgresql
  servers=(/usr/lib/postgresql/*)
  major=${servers[-1]##*/}
  [[ -f /usr/share/postgresql/$major/extension/vector.control ]] || apt_install "postgresql-$major-pgvector" ||
    die "apt has no pgvector for PostgreSQL $major. Install micromamba and run again."
  mkdir -p "$1"
  ln -s "${servers[-1]}/bin" "$1/bin"
}

install_nginx() {
  from_conda "$1" "nginx=$NGINX_VERSION" && return
  [[ -x /usr/sbin/nginx ]] || apt_install nginx-light
  mkdir -p "$1/sbin"
  ln -s /usr/sbin/nginx "$1/sbin/nginx"
}

# from_conda_or_apt PROGRAM CONDA_PACKAGE APT_PACKAGE FOLDER
from_conda_or_apt() {
  from_conda "$4" "$2" && return
  have "$1" || apt_install "$3" || die "apt has no $3. Install micromamba and run again."
  mkdir -p "$4/bin"
  ln -s "$(command -v "$1")" "$4/bin/$1"
}

# packaged PROGRAM VERSION APT_PACKAGE: a program whose conda package has its name. It goes into .tools/PROGRAM.
packaged() {
  once "$1" "$2" from_conda_or_apt "$1" "$1=$2" "$3"
  # Not resolved, since Debian's redis-server is a link that acts by its name.
  ln -sfn "$tools/$1/bin/$1" "$tools/bin/$1"
}

# program NAME CONDA_PACKAGE MINIMUM VERSION_ARGUMENT
program() {
  if at_least "$3" "$1" "$4" && { [[ $1 != node ]] || have npm; }; then
    expose "$1" "$(command -v "$1")"
  else
    once "$1" "$2" from_conda_or_release "$1" "$2"
    expose "$1" "$tools/$1/bin/$1"
  fi
}

with_node() { PATH=$(dirname "$(realpath "$tools/bin/node")"):$PATH "$@"; }

npm_install() {
  mkdir -p "$2"
  cp "$1"/package{,-lock}.json "$2"
  # `npm install` keeps to the lock file, and unlike `npm ci` adds binaries for platforms that it lacks.
  # Grok's install script would otherwise write to ~/.grok.
  (cd "$2" && GROK_HOME=$2/grok with_node npm install --no-update-notifier --no-audit --no-fund --loglevel=error >&2)
}

npm_packages() { once "$1" "$(cat "$pins/$1"/*.json)" npm_install "$pins/$1"; }

vendor_clis() {
  local cli
  npm_packages "$1"
  for cli in "${@:2}"; do ln -sfn "$(realpath -e "$tools/$1/node_modules/.bin/$cli")" "$tools/clis/$cli"; done
}

pip_install() {
  python3 -m venv "$2"
  "$2/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
}

pip_packages() { once "$1" "$(python3 --version && cat "$pins/$1.txt")" pip_install "$pins/$1.txt"; }

# Keeps, of 450 MB of GitHub's descriptions, an index of four and the GraphQL schema.
install_github_api() {
  local packages=$1/node_modules/@octokit package edition
  npm_install "$pins/github-api" "$1"
  for package in openapi openapi-webhooks; do
    for edition in api.github.com "ghes-$GHES_VERSION"; do
      python3 "$root/scripts/index_description.py" "$packages/$package/generated/$edition.json" \
        "$1/$package-${edition%-*}.sqlite"
    done
  done
  mv "$packages/graphql-schema/schema.graphql" "$1"
  rm -r "$1/node_modules"
}

# Forgejo's description, out of the crate forgejo-api. Cargo downloads and unpacks it, and builds nothing.
install_forgejo_api() {
  local files
  mkdir -p "$1"
  (cd "$1" && cargo info --quiet "forgejo-api@$FORGEJO_API_VERSION" >/dev/null) || die "could not download forgejo-api"
  files=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"forgejo-api-$FORGEJO_API_VERSION"/swagger.v1.json)
  cp "${files[0]}" "$1"
  (cd "$1" && sha256sum --check --quiet "$pins/forgejo-api.sha256") || die "forgejo-api does not match its checksum"
}

# forge_cli PROGRAM VERSION: never the one on PATH, which may be a wrapper that holds a login.
forge_cli() {
  once "$1" "$2" from_conda_only "$1" "$2"
  expose "$1" "$tools/$1/bin/$1"
}

from_conda_only() { from_conda "$3" "$1=$2" || die "$1 comes from conda-forge. Install micromamba and run again."; }

# sample_project npm|python|cargo: a real project and a registry of its dependencies.
sample_project() {
  local script=$root/scripts/sample_projects.py
  once "sample-$1" "$(python3 --version && cat "$script" "$pins"/sample-npm/*)" with_node python3 -B "$script" "$1"
}

# download_model NAME CHECKSUMS FOLDER
download_model() {
  local file
  mkdir -p "$3"
  while read -r _ file; do
    curl -fsSL --retry 3 -o "$3/$file" "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file" ||
      die "could not download $file of the model $1"
  done <"$2"
  (cd "$3" && sha256sum --check --quiet "$2") || die "the model $1 does not match $2"
}

model() { once "${1#*/}" "$(cat "$pins/${1#*/}.sha256")" download_model "$1" "$pins/${1#*/}.sha256"; }

wanted=${1:-all}
[[ $# -le 1 && $wanted =~ ^(all|demo)$ ]] || { say "usage: scripts/setup.sh [demo]" && exit 2; }
[[ $(uname -s) == Linux ]] || die "hopgate needs Linux, for bubblewrap"

mkdir -p "$root/.tools/bin" "$root/.tools/clis"
tools=$(realpath "$root/.tools")
exec 9>"$tools/.lock"
flock 9

system_packages
check_sandbox
at_least 3.10 python3 --version || die "python3 must be 3.10 or later"
# The interpreter itself, because a version manager's shim stops working once HOME changes.
expose python3 "$(python3 -c 'import sys; print(sys.executable)')"
expose bwrap "$(command -v bwrap)"
program gitea "gitea=$GITEA_VERSION" 1.25 --version
program node "nodejs=$NODE_VERSION" 22.0 --version
vendor_clis clis-main claude codex
sample_project npm
[[ $wanted == all ]] || exit 0

vendor_clis clis-fleet copilot gemini grok opencode qwen
npm_packages js-a2a-1
npm_packages js-a2a-0.3
npm_packages browser
pip_packages python-a2a-1
pip_packages python-a2a-0.3
pip_packages python-a2a-grpc
pip_packages python-dsse
pip_packages python-otlp
pip_packages linters
for linter in ruff mypy shellcheck; do expose "$linter" "$tools/linters/bin/$linter"; done
program opa "opa=$OPA_VERSION" 1.0 version
model sentence-transformers/all-MiniLM-L6-v2
once postgres "$POSTGRES_VERSION $PGVECTOR_VERSION" install_postgres
once nginx "$NGINX_VERSION" install_nginx
expose nginx "$tools/nginx/sbin/nginx"
packaged redis-server "$REDIS_VERSION" redis-server
packaged git-lfs "$GIT_LFS_VERSION" git-lfs
packaged crane "$CRANE_VERSION" crane
expose busybox "$(command -v busybox)"

# The Containerfile's base and packages, and Compose to read the example.
assemble=(python3 -B "$root/scripts/assemble_image.py")
once image-base bookworm "${assemble[@]}" base
once image-packages "$("${assemble[@]}" pin)" "${assemble[@]}" packages "$tools/image-base"
once docker-compose "$COMPOSE_VERSION" from_conda_only docker-compose "$COMPOSE_VERSION"

# The fake forges, what they are held against, and the makers' own clients.
pip_packages python-forges
once github-api "$GHES_VERSION $(cat "$pins"/github-api/*.json "$root/scripts/index_description.py")" install_github_api
once forgejo-api "$(cat "$pins/forgejo-api.sha256")" install_forgejo_api
npm_packages emulate
forge_cli gh "$GH_VERSION"
forge_cli glab "$GLAB_VERSION"

# The package managers that the tests run in sandboxes, each from its own folder.
npm_packages js-managers
pip_packages python-managers
once go "$GO_VERSION" from_conda_or_apt go "go-nocgo=$GO_VERSION" golang-go
once maven "$MAVEN_VERSION" from_conda_or_apt mvn "maven=$MAVEN_VERSION" maven
ln -sfn "$(rustc --print sysroot)" "$tools/rust"
sample_project python
sample_project cargo
