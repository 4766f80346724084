"""A live channel over HTTP that can fail on demand, and a TCP link that can be cut."""

import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from cbcdmon.media.sending import DATAGRAM, schedule


class _Server(socketserver.ThreadingTCPServer):
    """While `is_cut`, every client is dropped at once."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self.is_cut = False
        self._generation = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_cut = True
        self.shutdown()
        self.server_close()

    def drop_clients(self) -> None:
        self._generation += 1

    def finish_request(self, client: socket.socket, _address: object) -> None:
        generation = self._generation
        with suppress(OSError):
            for _ in self.converse(client):
                if self.is_cut or generation != self._generation:
                    return


class Broadcast(_Server):
    """Loops a transport stream by the wall clock. Clients join wherever it has got to."""

    def __init__(self, path: Path, speed: float = 1.0) -> None:
        super().__init__()
        self.url = f"http://127.0.0.1:{self.server_address[1]}/live.ts"
        self.is_stalled = False
        self.is_scrambled = False
        self.started_at = time.time()
        self._data = path.read_bytes()
        self._due_s = schedule(np.frombuffer(self._data, np.uint8)) / speed
        self.loop_s = float(self._due_s[-1])

    def converse(self, client: socket.socket):
        yield
        client.recv(65536)
        client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
        sent = self._position()
        while True:
            time.sleep(0.04)
            yield
            due, count = self._position(), len(self._due_s)
            if not self.is_stalled:
                numbers = (number % count for number in range(sent, due))
                data = b"".join(self._data[n * DATAGRAM : (n + 1) * DATAGRAM] for n in numbers)
                client.sendall(_scramble(data) if self.is_scrambled else data)
            sent = max(sent, due)

    def _position(self) -> int:
        passes, into_s = divmod(time.time() - self.started_at, self.loop_s)
        return int(passes) * len(self._due_s) + int(self._due_s.searchsorted(into_s))


def _scramble(data: bytes) -> bytes:
    """Null packets: the connection stays busy, and nothing can be decoded."""
    return (b"\x47\x1f\xff\x10" + b"\xff" * 184) * (len(data) // 188)


class Relay(_Server):
    def __init__(self, port: int, to_port: int) -> None:
        super().__init__(port)
        self._to_port = to_port

    def converse(self, client: socket.socket):
        yield
        with socket.create_connection(("127.0.0.1", self._to_port)) as server:
            while True:
                for end in select.select([client, server], [], [], 0.1)[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    (server if end is client else client).sendall(data)
                yield
