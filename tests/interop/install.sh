#!/bin/sh
# Puts Node 22+, the conformance suite and the official TypeScript clients in .cache/interop.
# For the slow tests, the argument `claude` adds Claude Code, and `frameworks` adds google-genai,
# LangChain and mcp-remote.
# Outside CI a failure is only reported, and the tests that need these programs skip.
set -eu

cache="$(cd "$(dirname "$0")/../.." && pwd)/.cache/interop"
PATH="$cache/node/bin:$PATH:$cache/../uv/bin"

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
case " $* " in *" claude "*)
    install claude @anthropic-ai/claude-code@2.1.358
esac
case " $* " in *" frameworks "*)
    install remote mcp-remote@0.18.3
    folder="$cache/frameworks"
    set -- google-genai==3.12.0 langchain-mcp-adapters==0.3.2
    if [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ]; then
        uv venv --quiet --clear "$folder" && uv pip install --quiet --python "$folder" "$@" ||
            give_up "uv could not install $*"
        echo "$*" >"$folder/installed"
    fi
esac
