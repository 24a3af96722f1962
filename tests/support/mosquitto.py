"""A real Mosquitto on loopback, for Trio and synchronous tests.

with Mosquitto(tmp_path, password="secret", tls=True) as broker:
    ...  # point RUVIEW_MQTT_URL at broker.url; its CA is broker.ca_file
    await until(lambda: broker.subscriptions)
    broker.publish("ruview/seed-01/bfld/presence/state", "true")
"""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import paho.mqtt.client as mqtt
import trustme

from tests.support.upstream import DEADLINE_S, wait_for

USERNAME = "ruview"


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert path, f"{name} is not installed; `just test` installs it"
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto:
    def __init__(self, directory, *, password=None, tls=False):
        self._directory = Path(tempfile.mkdtemp(prefix="mosquitto", dir=directory))
        self._log = self._directory / "log"
        self._process = self._publisher = None
        self.port, self.password = free_port(), password
        self.ca_file = str(self._directory / "ca.pem") if tls else None
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}"]
        lines += [
            "log_dest stderr",
            "log_type subscribe",
            "log_type information",
            "log_type notice",
            "log_type error",
        ]
        lines += ["max_queued_messages 0", "set_tcp_nodelay true"]
        lines += [f"allow_anonymous {'false' if password else 'true'}"]
        if password:
            passwords = self._directory / "passwords"
            command = [program("mosquitto_passwd"), "-c", "-b", passwords, USERNAME, password]
            subprocess.run(command, check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        if tls:
            authority, pem = trustme.CA(), self._directory / "server.pem"
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
            lines += [f"certfile {pem}", f"keyfile {pem}"]
        (self._directory / "conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        login = f"{USERNAME}:{quote(self.password, safe='')}@" if self.password else ""
        return f"mqtt{'s' if self.ca_file else ''}://{login}127.0.0.1:{self.port}"

    @property
    def subscriptions(self):
        """The topic filters that clients have asked for since the last start."""
        words = [line.split() for line in self._log.read_text().splitlines()]
        return [line[3] for line in words if len(line) == 4 and line[2] in ("0", "1", "2")]

    @property
    def connections(self):
        """How many clients have logged in since the last start."""
        return self._log.read_text().count("New client connected")

    def start(self):
        """After `stop`, this is a restart on the same port, with retained messages lost."""
        with self._log.open("w") as log:
            command = [program("mosquitto"), "-c", self._directory / "conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: "running" in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()

    def stop(self):
        if self._publisher:
            self._close(self._publisher)
        self._publisher = None
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def publish(self, topic, payload, *, retain=False):
        """Returns once the broker has it. A dict goes as JSON."""
        self._publisher = self._publisher or self._connect()
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self._publisher.publish(topic, payload, 1, retain).wait_for_publish(DEADLINE_S)

    @contextmanager
    def listening(self, topic_filter):
        """Yields a list that fills with the (topic, payload) of each matching message."""
        client, messages, granted = self._connect(), [], []
        client.on_message = lambda _, __, message: messages.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: granted.append(True)
        try:
            client.subscribe(topic_filter, 1)
            wait_for(lambda: granted)
            yield messages
        finally:
            self._close(client)

    def _connect(self):
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        if self.password:
            client.username_pw_set(USERNAME, self.password)
        if self.ca_file:
            client.tls_set(self.ca_file)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        wait_for(client.is_connected)
        return client

    @staticmethod
    def _close(client):
        client.disconnect()
        client.loop_stop()
