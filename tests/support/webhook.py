"""A real HTTP server on loopback that keeps what is posted to it."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}/hook"
        self.status = 200
        self.refuses = lambda body: None  # a status for one particular body
        self.retry_after = None
        self.requests = []  # (headers, body) of those answered with 200
        self.arrivals = []  # time.perf_counter() at each of them
        self.refused = 0
        self._thread = threading.Thread(target=self.serve_forever, args=(0.02,))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._thread.join()
        self.server_close()

    def handle_error(self, *_):
        """Tests kill clients in mid-request."""

    @property
    def alerts(self):
        return [json.loads(body) for _, body in list(self.requests)]

    def rule(self, more=""):
        return f'[[alerts]]\nwebhook = "{self.url}"\n{more}\n'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        status = self.server.refuses(body) or self.server.status
        if status == 200 and len(body) == length:
            self.server.arrivals.append(time.perf_counter())
            self.server.requests.append((self.headers, body))
        else:
            self.server.refused += 1
        self.send_response(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
