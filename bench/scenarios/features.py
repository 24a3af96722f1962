"""With OAuth, and with rules.

`presence.now` on 64 connections in closed loop, in 2026-07-28, with sixteen live nodes in eight
rooms. The plain server has fixed tokens and no watch for signs of life. With OAuth, each of eight
agents has signed in. With rules, there are 100 of them, and the routine is being learnt.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from bench.clients import Era, open_clients, varied
from bench.harness import Bench
from bench.load import Group
from bench.product import Server
from bench.results import Row, at_least, figure
from bench.upstream import Fleet
from tests.support import home, oauth

FLEET = Fleet(nodes=16)
_NO_WATCH = "[inactivity]\nenabled = false\n"
_RULES = "".join(
    f'[[rules]]\nname = "r{n}"\nwhen = "{when}"\nroom = "room{n % 8 * 2}"\nfor = "{30 + n}m"\n'
    for n, when in enumerate(["stays", "still", "unseen", "stays"] * 25)
)
_CONFIGS = {"plain": _NO_WATCH, "OAuth": _NO_WATCH + "[http]\noauth = true\n", "rules": _RULES}


def run(bench: Bench) -> Iterator[Row]:
    calls = [each for call in FLEET.presence_calls() for each in varied(call)]
    rates: defaultdict[str, list[float]] = defaultdict(list)
    for _ in bench.rounds:
        for name, config in _CONFIGS.items():
            with bench.serving(FLEET, config=config + FLEET.rooms(2)) as server:
                clients = server.clients(64, Era.STATELESS)
                if name == "OAuth":
                    tokens = [_sign_in(server, f"phone{number}") for number in range(8)]
                    clients = open_clients(server.port, Era.STATELESS, tokens, 64)
                rates[name].append(bench.load(Group(clients, [calls]), 2).per_s)
    plain = median(rates.pop("plain"))
    for name, rounds in rates.items():
        note = f"{figure(median(rounds), 'calls/s')} against {figure(plain, 'calls/s')}"
        yield Row(f"With {name}, over plain", median(rounds) / plain, "x", at_least(0.9), note)


def _sign_in(server: Server, agent: str) -> str:
    """The access token."""
    app = oauth.App(home.Server(None, f"http://127.0.0.1:{server.port}"))
    page = oauth.fetch(app.link()).text
    approval = ("approve", oauth.code_on(page), "--agent", agent, "--role", "carer")
    server.installation.command(*approval).timed()
    onward = html.unescape(re.findall(r'url=(\?[^"]*)', page)[0])
    callback = oauth.fetch(f"{app.base_url}/authorize{onward}").headers["Location"]
    return str(app.redeem(oauth.query_of(callback)["code"]).json["access_token"])
