"""Both kinds of search against a plain computation of every distance."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
import trio

from ruview_actors.vectors import exact, index
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.entry import SUPPLIED, PoseEntry, View
from ruview_actors.vectors.index import Index
from ruview_actors.vectors.table import WAITING

needs_hnswlib = pytest.mark.skipif(not find_spec("hnswlib"), reason="needs the hnsw extra")
EVERYTHING = View()
VIEWS = [
    EVERYTHING,
    View(node_id="1"),
    View(node_id="rare"),
    View(granted=lambda node_id, _: node_id != "0"),
]


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(index, "LARGEST_EXACT", 1000)
    monkeypatch.setattr(exact, "SLICE_ROWS", 700)


def varied(count, seed, freedom=8):
    mixing = np.random.default_rng(0).normal(size=(freedom, 34)) / freedom**0.5
    return np.tanh(np.random.default_rng(seed).normal(size=(count, freedom)) @ mixing).astype("<f4")


def filled(vectors, *, origin=SUPPLIED, into=None, first=0):
    """A pose's timestamp is its row."""
    into = into or Index(Collection(100_000))
    for row, vector in enumerate(vectors, first):
        node_id = str(row % 2) if row % 1000 else "rare"
        into.collection.add(PoseEntry(node_id, origin, False, 0, row, vector.tobytes()))
    return into


async def recall(searched, queries, view=EVERYTHING, k=10):
    shown = [e for e in searched.collection if view.shows(e.node_id, supplied=e.supplied)]
    vectors = np.frombuffer(b"".join(e.embedding for e in shown), "<f4").reshape(-1, 34)
    hits = 0
    for query in queries:
        distances = np.linalg.norm(vectors.astype(float) - query, axis=1)
        truth = {shown[row]: distances[row] for row in distances.argsort()[:k]}
        found = await searched.search(query.tolist(), k, view)
        assert len({entry for _, entry in found}) == len(found) == len(truth)
        assert [distance for distance, _ in found] == sorted(distance for distance, _ in found)
        for distance, entry in found:
            assert view.shows(entry.node_id, supplied=entry.supplied)
            assert distance == pytest.approx(truth.get(entry, distance), abs=1e-5)
            hits += entry in truth
    return hits / len(truth) / len(queries)


def forbid_whole_scans(monkeypatch):
    async def scan(table, query, allowed, among=None):
        assert among is not None, "the graph did not answer"
        return await whole(table, query, allowed, among)

    whole = exact.scan
    monkeypatch.setattr(exact, "scan", scan)


@pytest.mark.parametrize("k", [1, 10, 100])
@pytest.mark.parametrize("view", VIEWS)
async def test_without_hnswlib_every_search_is_exact(monkeypatch, view, k):
    monkeypatch.setitem(sys.modules, "hnswlib", None)
    searched = filled(varied(1500, 2), origin="model", into=filled(varied(3000, 1)))
    await searched.maintain()
    assert searched.graphs == {}
    assert await recall(searched, varied(20, 3), view, k) == 1


async def test_exact_search_tells_apart_poses_that_differ_in_the_fifth_decimal():
    vectors = varied(1, 1) + np.random.default_rng(1).normal(0, 1e-5, (3000, 34)).astype("<f4")
    assert await recall(filled(vectors), vectors[::100], k=1) == 1


@needs_hnswlib
async def test_a_graph_answers_wide_searches_and_a_scan_answers_narrow_ones(monkeypatch):
    searched, queries = filled(varied(8000, 1)), varied(50, 2)
    await searched.maintain()
    assert await recall(searched, queries, View(node_id="rare")) == 1
    forbid_whole_scans(monkeypatch)
    for view in (EVERYTHING, VIEWS[1], VIEWS[3]):
        for k in (1, 10, 100):
            assert await recall(searched, queries, view, k) >= 0.98


@needs_hnswlib
async def test_the_search_widens_by_itself_for_poses_that_are_hard_to_search(monkeypatch):
    vectors = np.random.default_rng(1).uniform(-1, 1, (12_100, 34)).astype("<f4")
    searched = filled(vectors[100:])
    await searched.maintain()
    forbid_whole_scans(monkeypatch)
    assert await recall(searched, vectors[:100]) >= 0.98


@needs_hnswlib
async def test_3000_identical_poses_do_not_damage_the_graph(monkeypatch):
    later = varied(10_000, 2)
    searched = filled(np.vstack([varied(1, 1).repeat(3000, axis=0), later]), origin="template")
    await searched.maintain()
    forbid_whole_scans(monkeypatch)
    assert await recall(searched, later[::20], k=1) == 1
    copies = await searched.search(varied(1, 1)[0].tolist(), 3, EVERYTHING)
    assert [entry.timestamp_ms for _, entry in copies] == [2999, 2998, 2997]


@needs_hnswlib
async def test_poses_are_found_before_during_and_after_linking_and_never_once_evicted():
    async def keep_linking():
        while True:
            await searched.maintain()
            await trio.lowlevel.checkpoint()

    searched = filled(varied(3000, 0), origin="model", into=Index(Collection(3000)))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_linking)
        for turn in range(1, 41):
            fresh, evicted = varied(100, turn), next(iter(searched.collection))
            filled(fresh, origin="model", into=searched, first=3000 + 100 * turn)
            assert await recall(searched, fresh[:5], k=1) == 1
            query = np.frombuffer(evicted.embedding, "<f4").tolist()
            assert evicted not in [
                entry for _, entry in await searched.search(query, 5, EVERYTHING)
            ]
            while turn % 10 == 0 and any(WAITING in table.standing for table in searched.graphs):
                await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert await recall(searched, varied(50, 99)) >= 0.98


@needs_hnswlib
async def test_the_slots_that_stored_poses_take_from_live_ones_stay_out_of_answers():
    searched = filled(varied(4000, 1), origin="model", into=Index(Collection(4000)))
    await searched.maintain()
    filled(varied(900, 2), into=searched)
    assert await recall(searched, varied(900, 1)[::20]) >= 0.98
