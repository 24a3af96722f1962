#!/bin/sh
# Runs the tests against the real sensing server: tests/upstream/run.sh [PYTEST_ARGUMENT...]
# With RECORD_FIXTURES=1 it also rewrites tests/fixtures/upstream/.
set -eu
cd "$(dirname "$0")/../.."

PATH="$PATH:$PWD/.cache/sensing-server/bin:/usr/sbin"
if ! command -v sensing-server >/dev/null; then
    cargo install wifi-densepose-sensing-server --version 0.3.4 --features mqtt \
        --root .cache/sensing-server
fi

# Its UDP receiver binds every interface, so it gets a network that has only loopback.
exec sh scripts/isolated.sh \
    "${PYTHON:-.venv/bin/python}" -m pytest -m upstream tests/upstream "$@"
