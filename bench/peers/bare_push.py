"""The least that a push can cost: one send to each stream when the upstream's socket has data.

Usage: bare_push.py PORT UPSTREAM_PORT EVENT
"""

import selectors
import socket
import sys

from wsproto import ConnectionType, WSConnection
from wsproto.events import Request

port, upstream_port, event = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3].encode()
upstream = socket.create_connection(("127.0.0.1", upstream_port))
upstream.sendall(WSConnection(ConnectionType.CLIENT).send(Request("127.0.0.1", "/ws/sensing")))
upstream.recv(4096)
listener = socket.create_server(("127.0.0.1", port), backlog=4096)
selector, streams = selectors.DefaultSelector(), []
selector.register(upstream, selectors.EVENT_READ)
selector.register(listener, selectors.EVENT_READ)
while True:
    for key, _ in selector.select():
        if key.fileobj is upstream:
            upstream.recv(1 << 20)
            for stream in streams:
                stream.send(event)
        elif (stream := listener.accept()[0]).recv(4096):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            stream.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n: open\n\n")
            streams.append(stream)
