import json

import jsonschema
import pytest
import trio

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.tools.gate.schemas import input_schema
from ruview_actors.tools.vectors import search_pose, store_pose
from tests.support import frames
from tests.support.upstream import until
from tests.vectors.poses import embedding, pose

POINTS = pose(1)["keypoints"]


@pytest.mark.usefixtures("either_way")
async def test_a_stored_pose_is_its_own_top_match_wherever_it_stands(opened):
    async with opened() as agent:
        for seed in range(2, 30):
            await agent.store(seed)
        stored = await agent.bridge.call("vector.store_pose", {"pose": pose(1), "node_id": 2})
        assert stored["embedding"] == embedding(1)
        for query in ({"query_embedding": embedding(1)}, {"pose": pose(1, scale=0.001, shift=5)}):
            matches = (await agent.bridge.call("vector.search_pose", query))["matches"]
            assert len(matches) == 10
            assert matches[0]["vector_id"] == stored["vector_id"]
            assert [matches[0][key] for key in ("node_id", "distance", "origin")] == [
                "2",
                0,
                "supplied",
            ]
        assert await agent.search(1, node_id="2") == [stored["vector_id"]]


async def test_3000_identical_stores_keep_one_pose_and_hide_no_other(home, opened):
    home.env["RUVIEW_RATE_LIMIT"] = "100000"
    async with opened() as agent:
        (same,) = {await agent.store(1) for _ in range(3000)}
        other = await agent.store(2)
        assert await agent.search(1) == [same, other]
        assert await agent.search(2) == [other, same]


async def test_an_empty_store_has_no_matches(opened):
    async with opened(nodes=()) as agent:
        assert await agent.search() == []


@pytest.mark.parametrize(
    "spelling",
    [
        POINTS,
        [[point["x"], point["y"]] for point in POINTS],
        {"keypoints": [[point["x"], point["y"], 2] for point in POINTS]},
        {"keypoints": POINTS[::-1], "privacy_class": 1},
        frames.person(keypoints=POINTS),
    ],
)
async def test_a_pose_may_be_spelled_in_the_usual_ways(opened, spelling):
    async with opened() as agent:
        stored = await agent.bridge.call("vector.store_pose", {"pose": spelling, "node_id": "1"})
    assert stored["embedding"] == embedding(1)


async def test_a_person_from_pose_latest_fits_the_schema_and_finds_its_live_self(
    home, upstream, opened
):
    async def latest():
        return "1" in agent.cache.nodes and (await call("pose.latest")).get("persons")

    async def matches():
        return (await call("vector.search_pose", {"pose": person}))["matches"]

    home.grant("local", "pose")
    upstream.stream(frames.sensing_update)
    async with opened(nodes=()) as agent:
        call = agent.bridge.call
        (person,) = await until(latest)
        (match,) = await until(matches)
    assert match["vector_id"] == f"1:0:{match['timestamp_ms']}"
    assert (match["distance"], match["origin"]) == (0, "template")
    for tool in (store_pose, search_pose):
        jsonschema.validate({"pose": person, "node_id": "1"}, input_schema(tool))
        assert "$ref" not in json.dumps(input_schema(tool))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "either query_embedding or pose"),
        ({"pose": pose(1), "query_embedding": embedding(1)}, "not both"),
        ({"query_embedding": [0] * 33}, "query_embedding: length 33 is under the minimum of 34"),
        ({"query_embedding": [0] * 128}, "length 128 is over the limit of 34"),
        ({"query_embedding": [0] * 33 + ["NaN"]}, "query_embedding.33: expected a finite"),
        ({"query_embedding": [320] * 34}, r"lie in \[-1, 1\]"),
        ({"pose": POINTS[1:]}, "pose.keypoints: length 16 is under the minimum of 17"),
        ({"pose": [[3, 4]] * 17}, "pose: the skeleton is degenerate"),
        ({"pose": [*POINTS[1:], {"x": 1}]}, "pose.keypoints.16.y: required"),
        ({"pose": pose(1), "k": 101}, "k: expected at most 100"),
    ],
)
async def test_a_bad_query_is_refused_with_the_reason(opened, arguments, problem):
    async with opened() as agent:
        with pytest.raises(Refusal, match=problem) as refusal:
            await agent.bridge.call("vector.search_pose", arguments)
    assert refusal.value.code is Code.INVALID_PARAMS


@pytest.mark.parametrize(
    "private", [pose(1) | {"privacy_class": 2}, [POINTS[0] | {"privacy_class": 3}, *POINTS[1:]]]
)
async def test_private_keypoints_are_refused(opened, private):
    async with opened() as agent:
        for tool in ("vector.store_pose", "vector.search_pose"):
            with pytest.raises(Refusal, match="privacy_class 2 or more"):
                await agent.bridge.call(tool, {"pose": private, "node_id": "1"})
        assert await agent.search() == []


async def test_an_unknown_node_is_an_error_that_lists_the_known(upstream, opened):
    async with opened() as agent:
        await until(lambda: agent.bridge.cache.upstreams and upstream.clients)
        upstream.send(frames.edge_vitals(1))
        await until(lambda: agent.cache.nodes["1"].heard)
        for attempt in (agent.store, agent.search):
            with pytest.raises(Refusal, match=r"no node '7'\. Nodes: 1, 2"):
                await attempt(1, node_id="7")


@pytest.mark.usefixtures("either_way")
async def test_a_store_full_of_supplied_poses_says_so(home, opened):
    home.configure("[vectors]\ncapacity = 2")
    async with opened() as agent:
        await agent.see(9)
        kept = [await agent.store(1), await agent.store(2)]
        with pytest.raises(Refusal, match="full, with 2 supplied poses") as refusal:
            await agent.store(3)
        assert refusal.value.code is Code.LIMIT_EXCEEDED
        assert await agent.search(1) == kept


async def test_a_grant_shows_its_nodes_poses_and_live_ones_only_for_a_whole_server(home, opened):
    home.grant("one", "vectors", nodes=["1"])
    home.grant("both", "vectors", nodes=["1", "2"])
    async with opened() as agent:
        own, other, seen = await agent.store(1), await agent.store(2, "2"), await agent.see(3)
        assert await agent.search(2, agent="one", k=1) == [own]
        assert await agent.search(3, agent="one", node_id="1") == [own]
        assert set(await agent.search(agent="both")) == {own, other, seen}
        for options in ({"agent": "one", "node_id": "2"}, {"agent": "nobody"}):
            with pytest.raises(Refusal, match="has no grant for vectors"):
                await agent.search(**options)


async def test_a_revocation_reaches_a_search_that_is_already_waiting(home, opened):
    async def search():
        with pytest.raises(Refusal, match="has no grant"):
            await agent.search()

    async with opened() as agent, trio.open_nursery() as nursery:
        await agent.store(1)
        async with agent.bridge.vectors._one_search_at_a_time:
            nursery.start_soon(search)
            await until(
                lambda: agent.bridge.vectors._one_search_at_a_time.statistics().tasks_waiting
            )
            before = agent.bridge.policy.rules
            home.revoke("local", "vectors")
            await until(lambda: agent.bridge.policy.rules is not before)


async def test_the_simulators_poses_stay_apart(opened):
    async with opened(nodes=["sim-1"]) as agent:
        simulated = [await agent.store(1, "sim-1"), await agent.see(2, "sim-1")]
        assert await agent.search(1) == simulated
        assert (await agent.bridge.call("vector.search_pose", {"pose": pose(1)}))["simulated"]
    async with opened(nodes=["sim-1", "1"]) as agent:
        simulated = [await agent.store(1, "sim-1"), await agent.see(2, "sim-1")]
        assert await agent.search(1) == []
        real = await agent.store(3)
        assert await agent.search(1) == [real]
        assert await agent.search(1, node_id="sim-1") == simulated
