"""What a user can say about a source. Light to import, so the configuration can use it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, slots=True)
class Selection:
    """Which service of a multiplex to watch. By default, the first that carries data."""

    programme: int | None = None
    service: str | None = None
    pids: tuple[int, ...] = ()  # Any of a programme's PIDs selects it, and that track in it.
    language: str | None = None  # As the source labels it: `eng` in a multiplex, `en` in HLS.

    def describe(self) -> str:
        parts = [
            f"the number {self.programme}" if self.programme is not None else "",
            f"the service name {self.service!r}" if self.service is not None else "",
            *(f"the PID {pid}" for pid in self.pids),
        ]
        return " and ".join(filter(None, parts))


@dataclass(frozen=True, slots=True)
class SourceOptions:
    selection: Selection = field(default_factory=Selection)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # HTTP and HLS.
    username: str | None = None
    password: str | None = field(default=None, repr=False)  # For SRT, the passphrase.
    interface: str | None = None  # Multicast: the address or name of the interface to join on.
    sources: tuple[str, ...] = ()  # Multicast: accept only these senders.
    ca_file: Path | None = None  # Trusted instead of the system's authorities.
    verify_tls: bool = True
    rtsp_transport: Literal["tcp", "udp"] = "tcp"
    open_timeout_s: float = 10.0
    read_timeout_s: float = 5.0  # HLS waits three target durations if that is longer.
    # For a reconnection: refuse a recording, or a closed or frozen playlist, as already read.
    live_only: bool = False
