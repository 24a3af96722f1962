"""The per-minute roll-ups: one row for each node and UTC day, six bytes for each minute."""

from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from ruview_actors.model.hours import MINUTES_A_DAY
from ruview_actors.storage.sql import Connection

# Stands in for a node: its KNOWN figure is the time during which some process was recording.
RECORDER = ""


class Figure(IntEnum):
    """The place of each byte within a minute."""

    KNOWN = 0  # seconds in which its presence was known
    OCCUPIED = 1  # seconds
    MOVING = 2  # seconds with presence and motion
    STILL = 3  # seconds in which the node said that nothing moved
    BREATHING = 4  # mean per minute; 0 for none
    HEART_RATE = 5


WIDTH = len(Figure)
SECONDS = (Figure.KNOWN, Figure.OCCUPIED, Figure.MOVING, Figure.STILL)


class Slice(Struct, frozen=True):
    """What one node added between two writes."""

    node_id: str
    taken_ms: int
    runs: dict[Figure, list[tuple[int, int]]]  # Unix seconds, from and up to
    means: dict[Figure, dict[int, float]] = {}  # by Unix minute
    vacated: list[tuple[int, int]] = []  # counted as occupied while the hold ran, and then empty

    def after(self, unix_ms: int) -> "Slice":
        """Without what precedes this time."""
        second = unix_ms // 1000

        def cut(runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
            return [(max(start, second), end) for start, end in runs if end > second]

        runs = {figure: cut(runs) for figure, runs in self.runs.items()}
        means = {
            figure: {minute: bpm for minute, bpm in means.items() if minute * 60 >= second}
            for figure, means in self.means.items()
        }
        return Slice(self.node_id, self.taken_ms, runs, means, cut(self.vacated))

    def shifted(self, by_ms: int) -> "Slice":
        by_s, by_minutes = round(by_ms / 1000), round(by_ms / 60_000)

        def moved(runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
            return [(start + by_s, end + by_s) for start, end in runs]

        runs = {figure: moved(runs) for figure, runs in self.runs.items()}
        means = {
            figure: {minute + by_minutes: bpm for minute, bpm in means.items()}
            for figure, means in self.means.items()
        }
        return Slice(self.node_id, self.taken_ms + by_ms, runs, means, moved(self.vacated))


def add(database: Connection, piece: Slice) -> None:
    days: dict[int, bytearray] = {}

    def place(minute: int, figure: Figure) -> tuple[bytearray, int]:
        day, within = divmod(minute, MINUTES_A_DAY)
        if day not in days:
            query = "SELECT minutes FROM days WHERE node_id = ? AND day = ?"
            row = database.execute(query, (piece.node_id, day)).fetchone()
            days[day] = bytearray(row[0] if row else MINUTES_A_DAY * WIDTH)
        return days[day], within * WIDTH + figure

    for figure, runs in piece.runs.items():
        for start, end in runs:
            for minute, seconds in _by_minute(start, end):
                data, index = place(minute, figure)
                # A clock that was set back lives through a minute twice.
                data[index] = min(60, data[index] + seconds)
    for start, end in piece.vacated:
        for minute, seconds in _by_minute(start, end):
            data, index = place(minute, Figure.OCCUPIED)
            data[index] = max(0, data[index] - seconds)
    for figure, means in piece.means.items():
        for minute, bpm in means.items():
            data, index = place(minute, figure)
            data[index] = min(255, round(bpm))
    database.executemany(
        "INSERT INTO days VALUES (?, ?, ?) "
        "ON CONFLICT (node_id, day) DO UPDATE SET minutes = excluded.minutes",
        [(piece.node_id, day, data) for day, data in days.items()],
    )


def _by_minute(start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        stop = min(end, start - start % 60 + 60)
        yield start // 60, stop - start
        start = stop


def read(database: Connection, node_id: str, first: int, end: int) -> bytes:
    """The bytes of the Unix minutes from `first` up to `end`; zeros where there are none."""
    days = range(first // MINUTES_A_DAY, (end - 1) // MINUTES_A_DAY + 1)
    query = "SELECT day, minutes FROM days WHERE node_id = ? AND day >= ? AND day < ?"
    stored = dict(database.execute(query, (node_id, days.start, days.stop)))
    nothing = bytes(MINUTES_A_DAY * WIDTH)
    skipped = first % MINUTES_A_DAY * WIDTH
    joined = b"".join([stored.get(day, nothing) for day in days])
    return joined[skipped : skipped + (end - first) * WIDTH]


def move(database: Connection, first: int, end: int, by: int) -> None:
    """Date the Unix minutes from `first` up to `end` anew. What is at their new place stands."""
    query = "SELECT DISTINCT node_id FROM days WHERE day BETWEEN ? AND ?"
    for (node_id,) in database.execute(query, (first // MINUTES_A_DAY, end // MINUTES_A_DAY)):
        moving = read(database, node_id, first, end)
        _write(database, node_id, first, bytes(len(moving)))
        there = read(database, node_id, first + by, end + by)
        _write(database, node_id, first + by, bytes(map(max, moving, there)))


def _write(database: Connection, node_id: str, first: int, minutes: bytes) -> None:
    size, skipped = MINUTES_A_DAY * WIDTH, first % MINUTES_A_DAY * WIDTH
    first_day, count = first // MINUTES_A_DAY, -(-(skipped + len(minutes)) // size)
    start = first_day * MINUTES_A_DAY
    days = bytearray(read(database, node_id, start, start + count * MINUTES_A_DAY))
    days[skipped : skipped + len(minutes)] = minutes
    for index in range(count):
        _replace_day(database, node_id, first_day + index, days[index * size : (index + 1) * size])


def _replace_day(database: Connection, node_id: str, day: int, minutes: bytes | bytearray) -> None:
    database.execute("DELETE FROM days WHERE node_id = ? AND day = ?", (node_id, day))
    if any(minutes):
        database.execute("INSERT INTO days VALUES (?, ?, ?)", (node_id, day, bytes(minutes)))


def erase(database: Connection, node_id: str | None, end: int) -> int:
    """Erase what precedes the Unix minute `end`. Return how many node-days it touched."""
    day, within = divmod(end, MINUTES_A_DAY)
    chosen = {"node": node_id, "day": day}
    whose = "(:node IS NULL OR node_id = :node)"
    query = f"DELETE FROM days WHERE day < :day AND {whose} RETURNING node_id"
    touched = [owner for (owner,) in database.execute(query, chosen)]
    query = f"SELECT node_id, minutes FROM days WHERE day = :day AND {whose}"
    for owner, data in database.execute(query, chosen):
        kept = data[within * WIDTH :].rjust(len(data), b"\0")
        if kept == data:
            continue
        touched.append(owner)
        _replace_day(database, owner, day, kept)
    return sum(owner != RECORDER for owner in touched)
