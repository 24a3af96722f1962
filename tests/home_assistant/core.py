"""Real Home Assistant Core, set up through its HTTP API with no browser."""

import os
import subprocess
from contextlib import suppress

import httpx2

from tests.support.home import ROOT
from tests.support.mosquitto import free_port
from tests.support.upstream import wait_for

PROGRAM = ROOT / ".cache/home-assistant/venv/bin/hass"
_START_S = 180


class Core:
    def __init__(self, directory, configuration):
        self._directory, self._port = directory, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        directory.mkdir()
        (directory / "automations.yaml").write_text("[]")
        (directory / "configuration.yaml").write_text(
            "homeassistant:\n  time_zone: UTC\nautomation: !include automations.yaml\n"
            + configuration
        )

    def __enter__(self):
        self._start()
        try:
            self._wait_for(lambda: self._http.get("/api/onboarding").is_success)
            client = {"client_id": f"{self.url}/"}
            owner = dict.fromkeys(("name", "username", "password"), "owner") | {"language": "en"}
            code = self.post("/api/onboarding/users", client | owner)["auth_code"]
            grant = client | {"grant_type": "authorization_code", "code": code}
            self.token = self._http.post("/auth/token", data=grant).json()["access_token"]
            self._http.headers["Authorization"] = f"Bearer {self.token}"
            self._wait_running()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._http.close()

    def restart(self):
        self._process.terminate()
        self._process.wait(_START_S)
        self._start()
        self._wait_running()

    def post(self, path, body):
        answer = self._http.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def use_broker(self, port):
        flows = "/api/config/config_entries/flow"
        flow = self.post(flows, {"handler": "mqtt"})["flow_id"]
        others = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
        form = {"broker": "127.0.0.1", "port": port, "protocol": "5", "other_settings": others}
        assert self.post(f"{flows}/{flow}", form)["type"] == "create_entry"

    def act(self, action, entity):
        self.post(f"/api/services/{entity.partition('.')[0]}/{action}", {"entity_id": entity})

    def entity(self, entity):
        """None if there is none."""
        answer = self._http.get(f"/api/states/{entity}")
        return answer.json() if answer.is_success else None

    def shows(self, entity, state):
        wait_for(lambda: (self.entity(entity) or {}).get("state") == state, 60)
        return self.entity(entity)

    def log(self):
        return (self._directory / "log").read_text()

    def _start(self):
        environment = {"PATH": os.environ["PATH"], "SETUP_PORT": str(self._port)}
        with (self._directory / "log").open("a") as log:
            command = [PROGRAM, "-c", self._directory, "--skip-pip"]
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def _wait_running(self):
        self._wait_for(lambda: '"RUNNING"' in self._http.get("/api/config").text)

    def _wait_for(self, condition):
        def holds():
            assert self._process.poll() is None, self.log()
            with suppress(httpx2.TransportError):
                return condition()

        wait_for(holds, _START_S)
