"""The examples in docs/python.md run, and pass a type check."""

import re
import subprocess
import sys

import pytest

import ruview_actors
from tests.support.frames import edge_vitals
from tests.support.home import ROOT

MANUAL = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.S)


@pytest.mark.parametrize(
    ("example", "line"),
    list(zip(EXAMPLES, ["1 True 14.25\n", "someone is there\n"], strict=True)),
    ids=["client", "bridge"],
)
def test_an_example_runs(home, upstream, example, line):
    upstream.stream(edge_vitals)
    command = [sys.executable, "-u", "-c", example]
    with subprocess.Popen(command, env=home.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert line in process.stdout
        finally:
            process.kill()


def test_every_export_loads_and_is_documented():
    for name in ruview_actors.__all__:
        assert getattr(ruview_actors, name)
        assert f"`{name}" in MANUAL
    assert not hasattr(ruview_actors, "open_brige")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_examples_are_well_typed_and_a_mistake_is_not(tmp_path):
    wrong = "from ruview_actors import SensingClient, open_brige\nSensingClient(3000)\n"
    for number, text in enumerate([*EXAMPLES, wrong]):
        (tmp_path / f"example{number}.py").write_text(text)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", *tmp_path.iterdir()]
    command += ["--cache-dir", tmp_path / "cache"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"example(\d)\.py:(\d+): error", output) == [("2", "1"), ("2", "2")], output
