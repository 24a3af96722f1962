"""The real sensing server, and the packets that hardware would send it."""

import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager

from tests.support.mosquitto import free_port
from tests.support.upstream import wait_for


def vitals_packet(frame):
    """The UDP packet from which the server makes this `edge_vitals` frame."""
    flags = frame["presence"] | frame["fall_detected"] << 1 | frame["motion"] << 2
    return struct.pack(
        "<IBBHIbB2xffI4x",
        0xC5110002,
        frame["node_id"],
        flags,
        round(frame["breathing_rate_bpm"] * 100),
        round(frame["heartrate_bpm"] * 10_000),
        frame["rssi"],
        frame["n_persons"],
        frame["motion_energy"],
        frame["presence_score"],
        1000,
    )


def csi_packet(node_id, sequence):
    """A disturbed channel of 56 subcarriers."""
    head = struct.pack("<IBBHIIbbH", 0xC5110001, node_id, 1, 56, 2437, sequence, -50, -92, 0)
    samples = [round(40 + 35 * math.sin(i * 0.7 + sequence**2)) for i in range(112)]
    return head + struct.pack("112b", *samples)


class SensingServer:
    def __init__(self, directory, source, *options, token=None):
        assert only_loopback(), "run these tests with tests/upstream/run.sh"
        self.port, self.udp_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._directory = directory
        self._command = ["sensing-server", "--no-edge-registry", "--source", source, *options]
        self._command += ["--http-port", self.port, "--ws-port", free_port()]
        self._command += ["--udp-port", self.udp_port]
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
        if token:
            self._environment["RUVIEW_API_TOKEN"] = token

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self._directory / "sensing-server.log").open("a") as log:
            self._process = subprocess.Popen(
                list(map(str, self._command)),
                cwd=self._directory,
                env=self._environment,
                stdout=log,
                stderr=log,
            )
        wait_for(self._listens)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def send(self, *packets):
        with socket.socket(type=socket.SOCK_DGRAM) as radio:
            for packet in packets:
                radio.sendto(packet, ("127.0.0.1", self.udp_port))

    @contextmanager
    def hearing(self, make, every_s=0.1):
        """Keeps sending the packets that `make(count)` returns."""
        done = threading.Event()

        def transmit():
            count = 0
            while not done.wait(every_s):
                self.send(*make(count := count + 1))

        thread = threading.Thread(target=transmit)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _listens(self):
        assert self._process.poll() is None, (self._directory / "sensing-server.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def only_loopback():
    names = [name for _, name in socket.if_nameindex()]
    return sys.platform == "linux" and list(filter(_is_up, names)) == ["lo"]


def _is_up(interface):
    """Some kernels put idle tunnel devices in every namespace."""
    listing = subprocess.run(["ip", "link", "show", interface, "up"], capture_output=True)
    return bool(listing.stdout)
