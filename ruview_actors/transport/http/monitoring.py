"""What operators poll."""

from ruview_actors.gate.gate import Gate
from ruview_actors.transport.http.responses import response
from ruview_actors.transport.http.site import Public, Routes


def monitoring_routes(gate: Gate) -> Routes:
    return {("GET", "/healthz"): Public(lambda: response(200, b'{"status":"ok"}'))}
