import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(code):
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def test_the_manuals_example_prints_what_the_manual_says():
    manual = (ROOT / "docs" / "supervisors.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(python|text)\n(.*?)```", manual, re.DOTALL))
    assert python(blocks["python"]) == blocks["text"]


def test_the_library_stands_alone():
    assert python("import sys, supervisors; print('ruview_actors' in sys.modules)") == "False\n"
