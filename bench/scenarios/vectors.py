"""Pose search.

A vector file of varied poses: a jointed figure with random angles, turn and keypoint noise. Queries
are further such poses, sent one at a time with k = 10, and recall is against exact search. The
rebuild shares the server's one core with the reads. `ruvector` is called in its own process with
no HTTP, on the same vectors, with our M and construction breadth and a search breadth of 64.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from bench.builds import built
from bench.clients import Call, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.processes import Command, running
from bench.product import Server, installed
from bench.results import Row, at_least, figure, under
from ruview_actors.vectors.entry import SUPPLIED, PoseEntry
from ruview_actors.vectors.exact import Floats
from ruview_actors.vectors.file import VectorFile
from ruview_actors.vectors.index import LARGEST_EXACT

K = 10
HEADLINE = 100_000
LARGEST = 1_000_000
_NPM = ("npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund")


def run(bench: Bench) -> Iterator[Row]:
    headline = bench.count(HEADLINE)
    queries = varied_poses(bench.count(1000), seed=0)
    searches = [_search(query) for query in queries]
    with bench.serving() as server:
        server.client.result(tool("vector.search_pose", query_embedding=[0.0] * 34))
        empty_mb = server.process.resident_mb()

    for size in (1000, headline) if bench.quick else (1000, headline, LARGEST):
        vectors = varied_poses(size, seed=1)
        truth = [_exact(vectors, query) for query in queries]
        config = f'[vectors]\npath = "vectors.db"\ncapacity = {2 * size}'
        with installed(bench.generator, HOUSEHOLD, config=config) as installation:
            _fill(installation.home.data_dir / "vectors.db", vectors)
            began = time.perf_counter()
            with installation.serving() as server:
                _wait_until_loaded(server, searches[0])
                yield Row(f"{size:,}: from spawn to first answer", time.perf_counter() - began, "s")
                if size > LARGEST_EXACT:
                    yield from _rebuild(bench, server, size)
                    grown = (server.process.resident_mb() - empty_mb) * 1e6 / size
                    yield Row(f"{size:,}: memory per vector, with its graph", grown, "bytes")
                recall = _recall([_rows_found(server, call) for call in searches], truth)
                yield Row(f"{size:,}: recall@10", recall * 100, "%", at_least(98))
                timing = bench.load(Group(server.clients(1), [searches]), 3)
                target = under(0.5) if size == headline else None
                measure = f"{size:,}: median search through HTTP"
                yield Row(measure, timing.median_ms, "ms", target, timing.tail)
        if size == headline:
            yield _ruvector(vectors, queries, truth)


def varied_poses(count: int, seed: int) -> Floats:
    """Embeddings of a figure in the complex plane, where a bone is a length times a turn."""
    random = np.random.default_rng(seed)

    def turn(spread: float) -> np.ndarray:
        return np.exp(1j * random.normal(0, spread, count))

    down = 1j * turn(0.6)
    across = -1j * down * np.cos(random.uniform(0, np.pi, count))
    neck, head = -0.52 * down, -0.2 * down * turn(0.3)
    sides = (1, -1)
    eyes = [neck + 1.15 * head + 0.03 * side * across for side in sides]
    ears = [neck + 1.05 * head + 0.07 * side * across for side in sides]
    joints = [neck + head, *eyes, *ears]
    for root, width, bones in (
        (neck, 0.19, ((0.3, 1.0), (0.27, 0.9))),
        (0, 0.11, ((0.44, 0.5), (0.42, 0.6))),
    ):
        ends, directions = [root + width * side * across for side in sides], [down, down]
        joints += ends
        for length, spread in bones:
            directions = [direction * turn(spread) for direction in directions]
            ends = [end + length * way for end, way in zip(ends, directions, strict=True)]
            joints += ends
    points = np.stack(joints, axis=1)
    offsets = (points - points.mean(axis=1, keepdims=True)).view(float)
    offsets += random.normal(0, 0.01, offsets.shape)
    return (offsets / np.abs(offsets).max(axis=1, keepdims=True)).round(6).astype("<f4")


def _search(query: Floats) -> Call:
    numbers = [round(number, 6) for number in query.tolist()]
    return tool("vector.search_pose", ['"origin":"supplied"'], query_embedding=numbers, k=K)


def _exact(vectors: Floats, query: Floats) -> list[int]:
    differences = vectors - query
    squares = np.einsum("ij,ij->i", differences, differences)
    nearest = np.argpartition(squares, K)[:K]
    return list(nearest[squares[nearest].argsort()].tolist())


def _fill(path: Path, vectors: Floats) -> None:
    """A pose's timestamp is its row."""
    entries = [
        PoseEntry(str(row % 3 + 1), SUPPLIED, False, 0, row, vector.tobytes())
        for row, vector in enumerate(vectors)
    ]
    with closing(VectorFile(path)) as file:
        file.write(entries, capacity=len(entries))


def _wait_until_loaded(server: Server, search: Call) -> None:
    def is_answered() -> bool:
        return search.is_answered_by(server.client.answer(search))

    server.process.wait_for("the file to load", is_answered, seconds=300)


def _rebuild(bench: Bench, server: Server, size: int) -> Iterator[Row]:
    def is_busy() -> bool:
        return server.process.cpu_share(0.3) > 0.08

    began = time.perf_counter()
    reading = Group(server.clients(16), [HOUSEHOLD.presence_calls()], per_s=2000)
    if bench.quick:  # it is over before any reads can be timed
        server.process.wait_for("the rebuild to end", lambda: not is_busy())
        return
    server.process.wait_for("the rebuild", is_busy)
    during = bench.load(reading, 2, warmup_s=0.1)
    if not is_busy():
        raise RuntimeError("the rebuild ended before the reads did; is hnswlib installed?")
    server.process.wait_for("the rebuild to end", lambda: not is_busy(), seconds=1800)
    yield Row(f"{size:,}: rebuild of the graph", time.perf_counter() - began, "s")
    after = bench.load(reading, 2, warmup_s=0.1)
    note = f"median {figure(during.median_ms, 'ms')}; afterwards {after.spread}"
    yield Row(f"{size:,}: `presence.now` p99 during the rebuild", during.p99_ms, "ms", note=note)


def _rows_found(server: Server, search: Call) -> list[int]:
    """Leaves out the few live poses, which are not in the file."""
    matches = server.client.result(search)["matches"]
    return [match["timestamp_ms"] for match in matches if match["origin"] == SUPPLIED]


def _recall(found: Sequence[Sequence[int]], truth: Sequence[Sequence[int]]) -> float:
    pairs = zip(found, truth, strict=True)
    hits = sum(len(set(rows) & set(nearest[: len(rows)])) for rows, nearest in pairs)
    return hits / sum(map(len, found))


def _ruvector(vectors: Floats, queries: Floats, truth: Sequence[Sequence[int]]) -> Row:
    script = built("peers/ruvector", *_NPM) / "search.js"
    with tempfile.TemporaryDirectory() as directory:
        vectors.tofile(Path(directory, "vectors.f32"))
        queries.tofile(Path(directory, "queries.f32"))
        with running(Command(["node", script, directory, "64"])) as process:
            if process.popen.wait(1800):
                raise RuntimeError("ruvector failed")
            report = json.loads(process.output().splitlines()[-1])
    return Row(
        f"{len(vectors):,}: median search of `ruvector`, in process",
        statistics.median(report["milliseconds"]),
        "ms",
        note=f"recall@10 {figure(100 * _recall(report['matches'], truth), '%')}",
    )
