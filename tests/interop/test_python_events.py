"""The official Python client receives events in each way that the protocol has."""

import pytest
import trio
from mcp_types import ResourceUpdatedNotification

from tests.interop.python_client import (
    CLIENT_WARNINGS,
    LEGACY_ROUTES,
    MODERN_ROUTES,
    ROUTES,
    call,
    heard,
)
from tests.support.clients import tool_name
from tests.support.upstream import until

pytestmark = CLIENT_WARNINGS

VITALS = "ruview://nodes/1/vitals/latest"


async def follow_falls(client, node_id):
    await heard(client, node_id)
    arguments = {"node_id": node_id, "primitive": "fall_risk_elevated", "duration_s": 600}
    return (await call(client, "primitives.subscribe", **arguments))["subscription_id"]


async def test_a_long_poll_reports_progress_and_then_the_fall(routes, household):
    """All routes at once, since the first report takes seconds."""

    async def wait_on(route):
        node_id, reports = household.new_node(), []

        async def on_progress(progress, total, message):
            reports.append((progress, total))
            household.fall(node_id)

        async with routes.connect(route) as client:
            arguments = {"subscription_id": await follow_falls(client, node_id), "wait_s": 50}
            events = []
            while not any(event["type"] == "fall" for event in events):
                result = await client.call_tool(
                    tool_name("subscription.next"), arguments, progress_callback=on_progress
                )
                events = result.structured_content["events"]
                arguments["cursor"] = result.structured_content["next_cursor"]
                assert events, route
        assert 0 < reports[0][0] < reports[0][1] == 50

    async with trio.open_nursery() as nursery:
        for route in ROUTES:
            nursery.start_soon(wait_on, route)


@pytest.mark.parametrize("route", LEGACY_ROUTES)
async def test_a_session_is_told_of_updates_and_falls(routes, household, route):
    updated, logged = [], []

    async def on_message(message):
        if isinstance(message, ResourceUpdatedNotification):
            updated.append(message.params.uri)

    async def on_log(params):
        logged.append((params.level, params.logger, params.data["type"]))

    async with routes.connect(route, message_handler=on_message, logging_callback=on_log) as client:
        await client.send_ping()
        await client.subscribe_resource(VITALS)
        await until(lambda: VITALS in updated)
        await client.unsubscribe_resource(VITALS)

        await client.set_logging_level("warning")
        handle = await follow_falls(client, node_id := household.new_node())
        household.fall(node_id)
        await until(lambda: logged)
        assert logged == [("alert", handle, "fall")]


@pytest.mark.parametrize("route", MODERN_ROUTES)
async def test_listen_acknowledges_what_exists_and_tells_of_updates(routes, route):
    asked = [VITALS, "ruview://nothing"]
    async with routes.connect(route) as client:
        for _ in range(2):  # ending one must leave the client able to start another
            async with client.listen(resource_subscriptions=asked) as updates:
                assert updates.honored.resource_subscriptions == [VITALS]
                assert (await anext(updates)).uri == VITALS
