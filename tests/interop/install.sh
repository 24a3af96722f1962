#!/bin/sh
# Puts Node 22+, the conformance suite and the official TypeScript clients in .cache/interop.
# With the argument `claude`, adds Claude Code for the slow tests.
# Outside CI a failure is only reported, and the tests that need these programs skip.
set -eu

cache="$(cd "$(dirname "$0")/../.." && pwd)/.cache/interop"
PATH="$cache/node/bin:$PATH"

give_up() {
    echo "install.sh: $1" >&2
    [ -z "${CI:-}" ] || exit 1
    exit 0
}

has_node() {
    node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null
}

# install FOLDER PACKAGE...: the file `installed` is written last, and names what is there.
install() {
    folder="$cache/$1"
    shift
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || return 0
    mkdir -p "$folder"
    rm -f "$folder/installed"
    npm install --prefix "$folder" --no-save --no-package-lock --ignore-scripts \
        --no-audit --no-fund --loglevel error "$@" || give_up "npm could not install $*"
    echo "$*" >"$folder/installed"
}

if ! has_node; then
    command -v micromamba >/dev/null || give_up "found neither Node 22+ nor micromamba to fetch it"
    micromamba create --quiet --yes --prefix "$cache/node" --channel conda-forge nodejs=22 ||
        give_up "micromamba could not install Node 22"
    hash -r
fi

install clients \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 \
    @modelcontextprotocol/sdk@1.32.3 \
    @modelcontextprotocol/client@2.6.0
if [ "${1:-}" = claude ]; then
    install claude @anthropic-ai/claude-code@2.1.358
fi
