"""Capacity and eviction, which memory and the file must agree on."""

import random
import sqlite3
from contextlib import closing

import pytest

from ruview_actors.storage.sql import StorageError
from ruview_actors.vectors.file import VectorFile
from ruview_actors.vectors.stores import FileStore, MemoryStore
from tests.vectors.poses import entry, live


@pytest.fixture(params=["memory", "file", "postgres"])
def where(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("server_url")
    return tmp_path / "v.db" if request.param == "file" else None


@pytest.fixture
async def keeper(where):
    keeper = FileStore(3, where) if where else MemoryStore(3)
    yield keeper
    await keeper.close()


def seeds(keeper):
    return sorted(kept.timestamp_ms for kept in keeper.collection)


def read_all(path):
    with closing(VectorFile(path)) as file:
        return file.read(0, 10_000)[0]


async def test_the_oldest_live_pose_goes_first(keeper):
    await keeper.write([entry(1), live(2), live(3), live(4), entry(5)])
    assert seeds(keeper) == [1, 4, 5]


async def test_the_simulator_never_displaces_a_real_pose(keeper):
    await keeper.write([live(1), live(2, "sim-1", simulator=True), live(3), live(4)])
    await keeper.write([live(5, "sim-1", simulator=True)])
    assert seeds(keeper) == [1, 3, 4]


async def test_a_supplied_pose_is_refused_rather_than_evict_another(keeper):
    assert await keeper.write([entry(n) for n in (1, 2, 3, 4, 1)]) == [True] * 3 + [False, True]
    await keeper.write([live(5)])
    assert seeds(keeper) == [1, 2, 3]


async def test_memory_and_the_file_hold_the_same_after_any_writes(place):
    rng = random.Random(0)
    writers, memory = [FileStore(40, place), FileStore(40, place)], MemoryStore(40)
    for start in range(100, 700, 6):
        batch = [
            rng.choice([entry(rng.randrange(30)), live(n), live(n, "sim-1", simulator=True)])
            for n in range(start, start + rng.randint(1, 6))
        ]
        await memory.write(batch)
        writer = rng.choice(writers)
        await writer.write(batch)
        assert set(writer.collection) == set(memory.collection)
    for writer in writers:
        await writer.close()
    assert set(read_all(place)) == set(memory.collection)


async def test_a_lower_capacity_loses_no_supplied_pose(place):
    with closing(VectorFile(place)) as file:
        file.write([live(9), *map(entry, range(5))], capacity=9)
    keeper = FileStore(2, place)
    await keeper.write([live(10)])
    await keeper.close()
    assert seeds(keeper) == [0, 1, 2, 3, 4]


def test_a_damaged_file_is_never_believed_and_never_changed(tmp_path):
    path, entries = tmp_path / "v.db", [*map(entry, range(60)), *map(live, range(60, 120))]
    with closing(VectorFile(path)) as file:
        file.write(entries, capacity=999)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for trial in range(300):
        damaged = bytearray(whole[: rng.randrange(100, len(whole))] if trial < 20 else whole)
        # Past the header, whose flags SQLite may rightly act on.
        damaged[rng.randrange(100, 4096 if trial % 3 == 0 else len(whole)) % len(damaged)] ^= (
            1 << rng.randrange(8)
        )
        path.write_bytes(damaged)
        try:
            assert read_all(path) == entries  # the byte was slack
        except StorageError:
            refused += 1
        assert path.read_bytes() == damaged
    assert refused > 100


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("PRAGMA user_version = 2", "newer than this release"),
        ("PRAGMA application_id = 7", "some other kind of data"),
        ("DROP TRIGGER count_out; DELETE FROM poses", "rows are missing"),
        ("UPDATE poses SET node_id = '2'", "fails its checksum"),
    ],
)
def test_a_newer_foreign_or_altered_file_is_refused_untouched(tmp_path, change, problem):
    with closing(VectorFile(path := tmp_path / "v.db")) as file:
        file.write([entry(1)], capacity=9)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(change)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=problem):
        read_all(path)
    assert path.read_bytes() == before
