import re

from hypothesis import given
from hypothesis import strategies as st

from ruview_actors.history import series


@given(st.binary(), st.integers(1, 40))
def test_total_is_the_sum(data, repeats):
    data = (data + b"\xff" * 300) * repeats
    assert series.total(data) == sum(data)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60))))
def test_larger_and_smaller_work_minute_by_minute(pairs):
    a, b = (bytes(pair[side] for pair in pairs) for side in (0, 1))
    assert list(series.larger(a, b)) == list(map(max, pairs))
    assert list(series.smaller(a, b)) == list(map(min, pairs))


@given(st.text("x "))
def test_every_run_is_found_once(text):
    marks = text.encode()
    found = series.find_runs(marks, series.run_lengths(marks))
    spans = [match.span() for match in re.finditer("x+", text)]
    assert sorted(found) == spans
    assert series.longest_run(marks) == max(spans, key=lambda s: s[1] - s[0], default=None)
