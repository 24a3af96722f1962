import time

import pytest

from ruview_actors.access.scopes import Scope
from ruview_actors.model.errors import Refusal, SetupError
from ruview_actors.tools.catalogue import load_catalogue
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, prompt, resource, tool
from ruview_actors.tools.reading import NoArguments
from tests.support.clients import RpcError
from tests.support.frames import edge_vitals
from tests.support.frozen import advance, frozen_bridge, reloaded, report
from tests.support.rig import open_rig
from tests.support.upstream import wait_for


async def refusal_of(bridge, name, arguments=None, agent="local"):
    try:
        await bridge.call(name, arguments, agent=agent)
    except Refusal as refusal:
        return refusal
    return None


@pytest.mark.parametrize("declare", [tool, resource, prompt])
def test_an_operation_without_a_scope_cannot_be_declared(declare):
    def handler(call: Call, arguments: NoArguments) -> str: ...

    with pytest.raises(TypeError, match="must declare a scope"):
        declare("leak", "Leak", reach=Reach.GRANTED)(handler)


def test_a_denial_quotes_a_command_that_lifts_it_on_an_open_session(home, upstream):
    token = home.run("token", "create", "Carer").stdout.strip()
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        client = server.client(token, "2025-11-25")

        def heart_rate():
            return client.attempt("vitals.get_heart_rate", node_id=1, max_age_ms=60_000)

        command = heart_rate()["message"].partition("ruview-actors ")[2]
        assert command == "policy grant carer heart_rate --node 1"
        assert home.run(*command.split()).returncode == 0
        wait_for(lambda: heart_rate().get("heartrate_bpm") == 72.5)
        home.run("policy", "revoke", "carer", "vitals")
        wait_for(lambda: heart_rate().get("error") == "POLICY_DENIED")
        home.run("token", "revoke", "carer")
        wait_for(lambda: client.http(body=client.request("ping")).status == 401)
        assert server.client().http(body={"method": "ping"}).status == 401
    files = [path for path in home.path.rglob("*") if path.is_file()]
    assert token not in "".join(path.read_text("latin-1") for path in files)


async def test_a_grant_lapses_in_mid_session_with_no_edit(home, monkeypatch):
    home.grant("local", "breathing", for_s=600)
    async with home.open_bridge() as bridge:
        await report(bridge)
        verdict = await bridge.call(
            "policy.can_access_vitals", {"node_id": 1, "vital": "breathing"}
        )
        assert await refusal_of(bridge, "vitals.get_breathing") is None
        monkeypatch.setattr(time, "time", lambda: verdict["expires_at"] / 1000 + 0.01)
        assert (await refusal_of(bridge, "vitals.get_breathing")).code == "POLICY_DENIED"


@pytest.mark.parametrize("scope", [Scope.BREATHING, Scope.VITALS, Scope.POSE, Scope.ALL])
async def test_the_policy_tools_say_what_the_gate_does(home, scope):
    home.revoke("everyone")
    home.grant("local", scope, nodes=["1"])
    tools = {"breathing": "get_breathing", "heart_rate": "get_heart_rate", "all": "get_all"}
    async with home.open_bridge() as bridge:
        for node_id in "12":
            await report(bridge, node_id)
        for node_id in "12":
            at = {"node_id": node_id}
            pairs = [
                *(("can_access_vitals", {"vital": v}, f"vitals.{t}", {}) for v, t in tools.items()),
                ("can_query_presence", {"scope": "node"}, "presence.now", {}),
                *(
                    ("can_subscribe", {"topic": t, **brief}, f"{t}.subscribe", brief)
                    for t in ("pose", "primitives", "bfld")
                    for brief in [{"duration_s": 1}]
                ),
            ]
            for asking, question, doing, arguments in pairs:
                verdict = await bridge.call(f"policy.{asking}", at | question)
                refusal = await refusal_of(bridge, doing, at | arguments)
                assert verdict["allowed"] == (refusal is None), (doing, node_id)
                assert refusal is None or refusal.message == verdict["reason"]


async def test_asking_about_another_agent_needs_audit(home):
    home.grant("carer", "vitals")
    home.grant("auditor", "audit")
    question = {"agent_id": "carer", "node_id": "1", "vital": "all"}
    async with home.open_bridge() as bridge:
        assert "audit" in (await refusal_of(bridge, "policy.can_access_vitals", question)).message
        assert (await bridge.call("policy.can_access_vitals", question, agent="auditor"))["allowed"]


async def test_a_broken_file_denies_everything_names_its_line_and_is_kept(home, mock_clock):
    home.grant("local", "vitals")
    path = home.path / "policy.json"
    good = path.read_text()
    async with frozen_bridge(home, mock_clock) as bridge:
        await report(bridge)
        path.write_text(broken := good.replace('"vitals"', '"vitols"'))
        line = broken[: broken.index("vitols")].count("\n") + 1
        await reloaded(bridge)
        assert f"line {line}" in (await refusal_of(bridge, "presence.now")).message
        attempt = home.run("policy", "grant", "local", "pose")
        assert f"line {line}" in attempt.stderr
        assert "did you mean 'vitals'" in attempt.stderr
        assert path.read_text() == broken
        path.unlink()
        await reloaded(bridge)
        assert "was removed" in (await refusal_of(bridge, "presence.now")).message
        path.write_text(good)
        await reloaded(bridge)
        assert await refusal_of(bridge, "presence.now") is None


async def test_a_pause_stops_every_sensing_answer(home, mock_clock):
    home.grant("local", "all", "audit")
    home.pause()
    async with frozen_bridge(home, mock_clock) as bridge:
        await report(bridge)
        for name in ("presence.now", "node.list", "home.status", "events.list", "pose.latest"):
            assert "paused" in (await refusal_of(bridge, name)).message
        assert await refusal_of(bridge, "policy.audit_log") is None


async def test_an_answer_about_every_node_is_audited_for_each(tmp_path, wall):
    (tmp_path / "policy.json").write_text('{"everyone": [{"scopes": ["all", "audit"]}]}')
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(1, lambda: (rig.feed("1"), rig.feed("2")))
        await rig.call("presence.now", agent="carer")
        rows = (await rig.call("policy.audit_log", {"agent_id": "carer"}))["events"]
    assert sorted(row["node_id"] for row in rows) == ["1", "2"]


async def test_the_rate_limit_is_for_each_agent_and_tells_when_to_retry(home, mock_clock):
    home.env["RUVIEW_RATE_LIMIT"] = "10"
    async with frozen_bridge(home, mock_clock) as bridge:
        outcomes = [await refusal_of(bridge, "node.list") for _ in range(11)]
        assert outcomes[:10] == [None] * 10
        assert outcomes[10].code == "LIMIT_EXCEEDED"
        assert await refusal_of(bridge, "node.list", agent="other") is None
        await advance(bridge, outcomes[10].retry_after_ms / 1000)
        assert await refusal_of(bridge, "node.list") is None
        assert await refusal_of(bridge, "node.list") is not None


def test_tools_narrows_listing_and_calling_under_both_names(home):
    with home.stdio("--tools", "presence.*, ruview_node_list") as client:
        listed = [entry["name"] for entry in client.rpc("tools/list")["tools"]]
        assert listed == ["ruview_presence_now", "ruview_node_list"]
        assert not client.rpc("tools/call", name="ruview.node.list").get("isError")
        for name in ("ruview_vitals_get_all", "ruview.vitals.get_all"):
            with pytest.raises(RpcError, match="no tool"):
                client.rpc("tools/call", name=name)


def test_a_glob_that_matches_no_tool_is_an_error():
    with pytest.raises(SetupError, match="matches no tool"):
        load_catalogue(("presense.*",))


async def test_arguments_are_taken_as_models_send_them(home):
    home.configure('[nodes.1]\nname = "Hall"')
    async with home.open_bridge() as bridge:
        await report(bridge)
        for node_id in (1, "1", " hall ", None, "", "null"):
            answer = await bridge.call("presence.now", {"node_id": node_id, "max_age_ms": "60000"})
            assert (answer["node_id"], answer["ok"]) == ("1", True)
        for arguments, words in [
            ({"nodeid": "1"}, "did you mean 'node_id'"),
            ({"max_age_ms": "NaN"}, "a finite number"),
            ({"max_age_ms": -1}, "more than 0"),
            ({"node_id": ["1"]}, "expected text"),
            ({"node_id": "7"}, "Nodes: 1."),
        ]:
            assert words in (await refusal_of(bridge, "presence.now", arguments)).message


async def test_a_large_fleet_is_cut_to_fit_and_says_so(home):
    home.grant("local", "fleet")
    async with home.open_bridge() as bridge:
        for number in range(600):
            await report(bridge, str(number))
        answer = await bridge.call("presence.now")
        assert 0 < answer["omitted"] == 600 - len(answer["nodes"])


@pytest.mark.parametrize("name", ["history.summary", "history.days", "events.list"])
async def test_a_pause_that_begins_while_the_records_are_read_withholds_them(home, name):
    home.grant("local", "all", "pause")
    async with home.open_bridge() as bridge:
        use = bridge.history.use

        async def pause_and_use(*arguments, **options):
            await bridge.call("policy.pause")
            return await use(*arguments, **options)

        bridge.history.use = pause_and_use
        assert (await refusal_of(bridge, name, {"since": "1h"})).code == "POLICY_DENIED"
