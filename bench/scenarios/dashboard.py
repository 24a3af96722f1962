"""Dashboard.

Headless Chromium, on the generator's core and signed in, reloads the page. The clock runs from the
start of navigation until every occupied room shows as such. Each room has one node, which sends one
vitals packet a second.
"""

from collections.abc import Iterator
from statistics import median

from playwright.sync_api import Page, sync_playwright

from bench.frames import is_occupied
from bench.harness import Bench
from bench.processes import find_program
from bench.product import Server
from bench.results import Row
from bench.upstream import Fleet

# Timed inside the page, as Playwright's own waits poll too slowly.
WATCHER = """
window.shown = new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error("the rooms never showed")), 30000);
  new MutationObserver(() => {
    if (document.querySelectorAll(".room.occupied").length === ROOMS) resolve(performance.now());
  }).observe(document, { childList: true, subtree: true });
});
"""


def run(bench: Bench) -> Iterator[Row]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_program("chromium")) as browser,
    ):
        for rooms in (3, 30):
            fleet = Fleet(rooms, csi_per_s=0)
            with bench.serving(fleet, config=fleet.rooms(1)) as server, browser.new_page() as page:
                _sign_in(page, server)
                times, costs = zip(
                    *(_reload(page, server) for _ in range(bench.count(5))), strict=True
                )
            yield Row(f"{rooms} rooms: shown after", median(times), "ms")
            yield Row(f"{rooms} rooms: the server's CPU time meanwhile", median(costs), "ms")


def _sign_in(page: Page, server: Server) -> None:
    occupied = sum(map(is_occupied, server.installation.fleet.numbers))
    page.add_init_script(WATCHER.replace("ROOMS", str(occupied)))
    page.goto(f"http://127.0.0.1:{server.port}/")
    page.fill("#token", server.client.token)
    page.press("#token", "Enter")
    page.evaluate("window.shown")


def _reload(page: Page, server: Server) -> tuple[float, float]:
    """Milliseconds until the rooms show, and of the server's CPU."""
    used = server.process.cpu_s()
    page.reload(wait_until="commit")
    return page.evaluate("window.shown"), (server.process.cpu_s() - used) * 1000
