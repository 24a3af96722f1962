"""A real nginx with default settings, on loopback."""

import contextlib
import subprocess

from tests.interop.programs import find_program
from tests.support.mosquitto import free_port
from tests.support.upstream import wait_for

_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    {upstreams}
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@contextlib.contextmanager
def nginx(folder, location, *, port=None, upstreams=""):
    """Yields its base URL."""
    port = port or free_port()
    config = _CONFIG.format(port=port, location=location, upstreams=upstreams)
    (folder / "nginx.conf").write_text(config)
    command = [find_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            wait_for((folder / "nginx.pid").exists)  # written once it listens
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
