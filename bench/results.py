"""What a scenario yields: rows with their targets, and plots."""

import operator
from collections.abc import Callable, Mapping

import attrs


def figure(value: float, unit: str) -> str:
    """Three significant digits, or every digit of a larger number."""
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}'):g}"
    return f"{digits}{unit}" if unit in ("x", "%", "") else f"{digits} {unit}"


@attrs.frozen
class Target:
    words: str
    bound: float
    holds: Callable[[float, float], bool]


def under(bound: float) -> Target:
    return Target("under", bound, operator.lt)


def at_most(bound: float) -> Target:
    return Target("at most", bound, operator.le)


def at_least(bound: float) -> Target:
    return Target("at least", bound, operator.ge)


@attrs.frozen
class Row:
    measure: str
    value: float | None  # None: it cannot be measured, and `note` says why
    unit: str = ""
    target: Target | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        met = self.value is not None and self.target.holds(self.value, self.target.bound)
        return "met" if met else "missed"

    def cells(self) -> tuple[str, str, str, str, str]:
        shown = "none" if self.value is None else figure(self.value, self.unit)
        target = self.target and f"{self.target.words} {figure(self.target.bound, self.unit)}"
        return self.measure, shown, target or "", self.verdict, self.note


@attrs.frozen
class Bars:
    """A bar chart: for each series, a value by label."""

    name: str  # of its file
    title: str
    unit: str
    series: Mapping[str, Mapping[str, float]]
    logarithmic: bool = False
