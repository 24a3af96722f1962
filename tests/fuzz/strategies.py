"""Good input with a little damage, which gets further than random input does."""

import copy

from hypothesis import strategies as st

NUMBERS = [0, -1, 0.5, 1e-320, 1e-9, 2**31, 2**53, 2**63, 1e18, 1e308, -1e308, 10**400]
TEXTS = [
    *("", " ", "null", "1", "-0", "nan", "1e999", "9" * 18, "9" * 5000, "²", "٣", "İ", "\x00"),
    *("a\nb", "\x1b[2J", "\ud800", "%", "%ff", "{x}", "~a/b", "../a", "[", "*", "http://["),
    *("0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "0001-01-01", "9999-12-31", "24:00"),
    *("99999999999d", "1e308h", "-5m", "2027-02-30"),
]
scalars = (
    st.sampled_from(NUMBERS)
    | st.sampled_from(TEXTS)
    | st.sampled_from([None, True, False])
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
)
values = scalars | st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(len(value), 2)):
            yield value, key
            yield from places(value[key])


def each_damage(good, replacements):
    """`good` with one value replaced, in every way."""
    value = copy.deepcopy(good)
    for holder, key in list(places(value)):
        original = holder[key]
        padded = [f"{original}\xa0", f" {original.upper()}"] if isinstance(original, str) else []
        for holder[key] in (*replacements, *padded):
            yield value
        holder[key] = original


@st.composite
def damaged(draw, good):
    value = copy.deepcopy(good)
    for _ in range(draw(st.integers(1, 3))):
        if spots := list(places(value)):
            holder, key = draw(st.sampled_from(spots))
            change = draw(st.sampled_from(["replace", "replace", "remove", "rename"]))
            if change == "replace":
                holder[key] = draw(values)
            elif isinstance(holder, dict) and change == "rename":
                holder[draw(st.sampled_from([key.upper(), *TEXTS]))] = holder.pop(key)
            else:
                del holder[key]
    return value


@st.composite
def spliced(draw, good, pieces):
    data = draw(good)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        piece = draw(st.sampled_from(pieces) | st.binary(max_size=2))
        data = data[:at] + piece + data[at + draw(st.integers(0, 2)) :]
    return data
