#!/bin/sh
# Puts Home Assistant Core, and the Python that it needs, in .cache/home-assistant (1 GB).
set -eu
cd "$(dirname "$0")/../.."

version=2026.12.4
home="$PWD/.cache/home-assistant"
PATH="$PATH:$PWD/.cache/uv/bin"
[ "$(cat "$home/installed" 2>/dev/null)" != "$version" ] || exit 0

rm -rf "$home"
python=3.14
if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$home/python" --channel conda-forge python=3.14
    python="$home/python/bin/python"
fi
uv venv --quiet --no-project --python "$python" "$home/venv"
install="uv pip install --quiet --no-config --python $home/venv"
$install "homeassistant==$version"
# What it would otherwise fetch on its first start, when it has no network.
$install --constraint "$home"/venv/lib/python3.14/site-packages/homeassistant/package_constraints.txt \
    Pillow==13.0.0 PyTurboJPEG==1.8.3 SQLAlchemy==2.1.9 aiogithubapi==26.0.0 \
    gazetteer-matcher==1.1.0 ha-ffmpeg==3.2.2 hassil==3.13.1 home-assistant-intents==2026.12.1 \
    ifaddr==0.2.0 infrared-protocols==10.9.0 mcp==2.3.0 mutagen==1.48.1 paho-mqtt==2.1.0 \
    psutil-home-assistant==0.0.1 pymicro-vad==1.0.1 pyspeex-noise==1.0.2 rf-protocols==4.3.0 \
    aiohasupervisor==0.11.0 cronsim==2.8 fnv-hash-fast==2.0.3 securetar==2026.10.0
$install home-assistant-frontend==20261125.5
echo "$version" >"$home/installed"
