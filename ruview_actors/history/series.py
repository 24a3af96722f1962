"""Arithmetic on series with one byte for each minute.

A month of ten nodes is millions of bytes, so each step is one pass in C. NumPy would do the
same, at the price of a quarter of the server's memory.
"""

import zlib
from collections.abc import Callable, Iterator

# Adler-32's low half is the sum of the bytes plus one, exact while that stays under 65521.
_EXACT_BYTES = 256
MARK, BLANK = b"x", b" "


def total(series: bytes) -> int:
    starts = range(0, len(series), _EXACT_BYTES)
    return sum([zlib.adler32(series[i : i + _EXACT_BYTES], 0) & 0xFFFF for i in starts])


def larger(a: bytes, b: bytes) -> bytes:
    """Minute by minute. Values must be under 128."""
    x, y = int.from_bytes(a), int.from_bytes(b)
    return (y ^ _swaps(x, y, len(a))).to_bytes(len(a))


def smaller(a: bytes, b: bytes) -> bytes:
    x, y = int.from_bytes(a), int.from_bytes(b)
    return (x ^ _swaps(x, y, len(a))).to_bytes(len(a))


def _swaps(x: int, y: int, length: int) -> int:
    """The bits in which they differ, within the bytes where x is at least y."""
    tops = int.from_bytes(b"\x80" * length)
    at_least = ((x | tops) - y) & tops  # a byte's top bit survives exactly there
    return (x ^ y) & (at_least - (at_least >> 7))


def marker(wanted: Callable[[int], bool]) -> bytes:
    """A table for `bytes.translate` that marks the minutes whose value is wanted."""
    return b"".join(MARK if wanted(value) else BLANK for value in range(256))


def masked(marks: bytes, *masks: bytes) -> bytes:
    """Bitwise and. A mark has every bit of a blank, so marks can mask each other."""
    bits = int.from_bytes(marks)
    for mask in masks:
        bits &= int.from_bytes(mask)
    return bits.to_bytes(len(marks))


def merged(a: bytes, b: bytes) -> bytes:
    """Bitwise or."""
    return (int.from_bytes(a) | int.from_bytes(b)).to_bytes(len(a))


def longest_run(marks: bytes) -> tuple[int, int] | None:
    """Where the first of the longest runs starts and ends. It skips all the shorter ones."""
    run, length, end = None, 0, 0
    while (start := marks.find(MARK * (length + 1), end)) >= 0:
        end = marks.find(BLANK, start) % (len(marks) + 1)  # not found: the end
        run, length = (start, end), end - start
    return run


def run_lengths(marks: bytes) -> list[int]:
    """Longest first."""
    return sorted(map(len, marks.split()), reverse=True)


def find_runs(marks: bytes, lengths: list[int]) -> Iterator[tuple[int, int]]:
    """Where runs of these lengths start and end. Of runs that are as long, the latest."""
    padded = BLANK + marks + BLANK
    limits: dict[int, int] = {}
    for length in lengths:
        start = padded.rindex(BLANK + MARK * length + BLANK, 0, limits.get(length))
        limits[length] = start + 1
        yield start, start + length


def value_range(series: bytes) -> tuple[int, int]:
    """The least and greatest value other than 0. There must be one."""
    values = range(1, 256)
    return next(v for v in values if v in series), next(v for v in reversed(values) if v in series)
