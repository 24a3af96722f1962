import io

from rich.console import Console

from ruview_actors.cli.remote.overview import Overview
from ruview_actors.cli.remote.web import open_url
from tests.support.frames import edge_vitals, simulated_update
from tests.support.upstream import until


async def shows(overview, *phrases):
    """The table, with single spaces, once it holds them all."""

    async def look():
        console = Console(file=io.StringIO(), width=200)
        console.print(await overview.look())
        text = " ".join(console.file.getvalue().split())
        return text if all(phrase in text for phrase in phrases) else None

    return await until(look)


async def test_present_empty_stale_and_never_heard_all_look_different(home, upstream):
    home.configure('[nodes.3]\nname = "porch"')
    home.grant("everyone", "vitals")
    upstream.stream(lambda: [edge_vitals(1), edge_vitals(2, presence=False)])
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        overview = Overview(remote)
        text = await shows(overview, "1 present (1) 14/min 72/min", "2 nobody - -")
        assert "3 porch UNKNOWN no data" in text
        assert "SIMULATED" not in text
        upstream.stop()
        text = await shows(overview, "1 UNKNOWN silent", "2 UNKNOWN silent", "No link to the")
        assert not any(word in text for word in ("present", "nobody", "/min"))


async def test_a_pause_leaves_no_reading_on_the_screen(home, upstream):
    upstream.stream(lambda: edge_vitals(1))
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        overview = Overview(remote)
        await shows(overview, "1 present (1) denied denied", "policy grant anonymous breathing")
        home.pause()
        assert "present" not in await shows(overview, "paused", "1 UNKNOWN")
        home.pause(False)
        await shows(overview, "1 present")


async def test_simulated_rows_say_so_and_names_stay_text(home, upstream):
    home.configure('[rooms."[red]\\u001b[2Jden"]\nnodes = ["1"]')
    upstream.stream(simulated_update)
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        text = await shows(Overview(remote), "sim-1 SIMULATED present")
    assert "1 [red]\\x1b[2Jden UNKNOWN" in text


def test_the_command_prints_once_or_goes_on_through_an_outage(home, upstream):
    assert "SIMULATED present" in home.run("watch", "--once", "--demo").stdout
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server, home.started("watch", "--url", server.url) as watching:
        assert any(b"present" in line for line in watching.stdout)
        server.process.kill()
        assert any(b"cannot reach" in line for line in watching.stdout)
        assert any(b"UNKNOWN" in line for line in watching.stdout)
