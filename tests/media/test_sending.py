import socket
import time

import numpy as np
import pytest

from cbcdmon.errors import InputError
from cbcdmon.media.sending import schedule, send_udp
from tests.support import offair
from tests.support.feeds import in_background


@pytest.mark.parametrize("name", ["plain", "wrap", "jump forward", "encoder restart"])
def test_the_schedule_lasts_as_long_as_the_media(name):
    due_s = schedule(np.frombuffer(offair.recording(name), np.uint8))
    assert due_s[-1] == pytest.approx(12, abs=0.1)
    assert 0 <= np.diff(due_s).min() <= np.diff(due_s).max() < 0.2


def test_other_files_are_refused():
    with pytest.raises(InputError, match="not a transport stream"):
        schedule(np.zeros(9000, np.uint8))


def test_every_port_gets_every_byte_and_not_early(tmp_path):
    stream = offair.plain(0, 0.6)
    (tmp_path / "a.ts").write_bytes(stream)
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as two:
        for receiver in (one, two):
            receiver.bind(("127.0.0.1", 0))
            receiver.settimeout(30)
        ports, began_s = [one.getsockname()[1], two.getsockname()[1]], time.monotonic()
        with in_background(lambda stop: send_udp(tmp_path / "a.ts", ports, loop=True, stop=stop)):
            count = -(-len(stream) // 1316)
            datagrams = [(one.recv(9999), two.recv(9999)) for _ in range(2 * count)]
    assert time.monotonic() - began_s > 1.0
    assert [b"".join(port) for port in zip(*datagrams, strict=True)] == [2 * stream] * 2
