"""Finds a free port on loopback."""

import socket


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM, preferred: int = 0) -> int:
    with socket.socket(socket.AF_INET, kind) as probe:
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
