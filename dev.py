"""Runs recipes of the Justfile with nothing installed but Python: `python3 dev.py demo`."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
UV_HOME = ROOT / ".cache" / "uv"
UV_BIN = UV_HOME / ("Scripts" if sys.platform == "win32" else "bin")


def main() -> int:
    os.environ["PATH"] += f"{os.pathsep}{UV_BIN}"
    if not shutil.which("uv"):
        venv.create(UV_HOME, with_pip=True, clear=True)
        subprocess.run([UV_BIN / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    command = ["uv", "tool", "run", "--quiet", "--from", "rust-just", "just", *sys.argv[1:]]
    os.chdir(ROOT)
    if sys.platform == "win32":
        return subprocess.call(command)
    os.execvp(command[0], command)


if __name__ == "__main__":
    sys.exit(main())
