#!/bin/sh
# Runs the test against real Home Assistant Core: tests/home_assistant/run.sh [PYTEST_ARGUMENT...]
set -eu
cd "$(dirname "$0")/../.."

sh tests/home_assistant/install.sh
# It calls out and announces itself even with no configuration, so it gets only loopback.
exec sh scripts/isolated.sh \
    "${PYTHON:-.venv/bin/python}" -m pytest -m slow tests/home_assistant/test_real_core.py "$@"
