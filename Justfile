# With only Python installed, `python3 dev.py RECIPE` fetches uv and just, and runs a recipe.

set windows-shell := ["powershell.exe", "-NoLogo", "-Command"]

# hnswlib is built from source, so a machine with no compiler searches with NumPy instead.
hnsw := if os() == "windows" { "" } else { `command -v c++ >/dev/null && echo --extra hnsw || true` }
pytest := "uv run --extra hnsw pytest"
# More than there are cores, since tests of real processes spend half of their time waiting.
workers := "6"

[private]
default:
    @just --list --unsorted

# Serve a built-in household, with its dashboard
demo *options:
    uv run --no-dev {{ hnsw }} ruview-actors serve --demo {{ options }}

# Run the default tests, installing the programs that they need
test *options: programs
    {{ pytest }} --numprocesses {{ workers }} --dist worksteal {{ options }}

# Run ruff, mypy for each platform, and the rules on imports
lint:
    uv run ruff check
    uv run ruff format --check
    uv run mypy --platform linux
    uv run mypy --platform darwin
    uv run mypy --platform win32
    uv run lint-imports

# Format the code, and rewrite docs/reference.md from the catalogue
format:
    uv run ruff check --fix
    uv run ruff format
    uv run python -m scripts.reference

# Test against the real sensing server (Linux; builds it with Cargo)
test-upstream *options: programs
    uv run --extra hnsw sh tests/upstream/run.sh {{ options }}

# Run the tests that take minutes: installs, nginx, Claude Code and Home Assistant
test-slow *options: programs
    sh scripts/install-programs.sh nginx tmux
    sh tests/interop/install.sh claude frameworks
    {{ pytest }} -m slow --ignore tests/faults/test_soak.py {{ options }}
    uv run --extra hnsw sh tests/upstream/run.sh -k dashboard
    uv run --extra hnsw sh tests/home_assistant/run.sh

# Run a server under churn and faults, and check that it ends as it began
soak minutes="20": programs
    SOAK_MINUTES={{ minutes }} {{ pytest }} -m slow -s tests/faults/test_soak.py

# Fuzz one parser with atheris; docs/reliability.md names them
fuzz target seconds="120":
    uv run --group fuzz python -m tests.fuzz {{ target }} -max_total_time={{ seconds }}

# Measure, and rewrite docs/performance.md (Linux; needs two idle cores, Go, Cargo and Node)
bench *scenarios: programs
    uv run --extra hnsw --group bench python -m bench {{ scenarios }}

[private]
programs:
    sh scripts/install-programs.sh c++ mosquitto chromium initdb:postgresql {{ if os() == "linux" { "ip:iproute2" } else { "" } }}
    -{{ if os() == "linux" { "! grep -q ^ID=debian /etc/os-release || sh scripts/install-programs.sh chromium-headless-shell" } else { "true" } }}
    sh tests/interop/install.sh
