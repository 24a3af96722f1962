"""Draws a scenario's bar charts."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.results import Bars, figure


def draw(bars: Bars, path: Path) -> None:
    labels = list(dict.fromkeys(label for values in bars.series.values() for label in values))
    count = len(bars.series)
    canvas = Figure(figsize=(8, 1.2 + 0.24 * len(labels) * (count + 0.5)), layout="constrained")
    axes = canvas.subplots()
    thickness = 0.8 / count
    for index, (name, values) in enumerate(bars.series.items()):
        places = [labels.index(label) + (index - (count - 1) / 2) * thickness for label in values]
        drawn = axes.barh(places, list(values.values()), thickness, label=name)
        axes.bar_label(drawn, [figure(value, "") for value in values.values()], padding=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=bars.title, xlabel=bars.unit, xscale="log" if bars.logarithmic else "linear")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    if count > 1:
        canvas.legend(loc="outside lower center", ncols=count, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": bars.name}):
        canvas.savefig(path, metadata={"Date": None})
