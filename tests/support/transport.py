"""Rewrites MPEG transport streams (ISO 13818-1) byte by byte, as headends and networks do."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

PICTURE_PID, SOUND_PID = 0x100, 0x101  # Where FFmpeg's muxer puts them.
H264, MPEG2, AAC, MP2, PRIVATE, SCTE35 = 0x1B, 0x02, 0x0F, 0x03, 0x06, 0x86


def split(stream: bytes, size: int = 188) -> list[bytes]:
    return [stream[start : start + size] for start in range(0, len(stream), size)]


def pid_of(packet: bytes) -> int:
    return int.from_bytes(packet[1:3]) & 0x1FFF


def lose(stream: bytes, share: float, seed: int, size: int = 188) -> bytes:
    """Drop this share of the packets, or of the datagrams if `size` is 1316."""
    chance = random.Random(seed)
    parts = split(stream, size)
    return b"".join(parts[:3] + [part for part in parts[3:] if chance.random() >= share])


def shift(stream: bytes, seconds: float, from_s: float = -1.0) -> bytes:
    """Add to every PCR, PTS and DTS that is due `from_s` or more after the first one."""
    out, first, ticks = bytearray(stream), None, round(seconds * 90_000)
    for start in range(0, len(out), 188):
        adaptation = out[start + 4] + 1 if out[start + 3] & 0x20 else 0
        pes = start + 4 + adaptation
        if out[start + 1] & 0x40 and out[pes : pes + 3] == b"\0\0\1":
            places = [pes + 9, pes + 14][: (out[pes + 7] >> 6).bit_count()]
            stamps = [int.from_bytes(out[place : place + 5]) for place in places]
            times = [(s >> 33 & 7) << 30 | (s >> 17 & 32767) << 15 | s >> 1 & 32767 for s in stamps]
            first = times[-1] if first is None else first
            if times[-1] - first >= from_s * 90_000:
                for place, stamp, time in zip(places, stamps, times, strict=True):
                    t = (time + ticks) % 2**33
                    fields = (t >> 30) << 33 | (t >> 15 & 32767) << 17 | (t & 32767) << 1
                    out[place : place + 5] = (stamp & 0xF100010001 | fields).to_bytes(5)
        if adaptation > 7 and out[start + 5] & 0x10:
            pcr = int.from_bytes(out[start + 6 : start + 12])
            if (pcr >> 15) - (first or 0) >= from_s * 90_000:
                out[start + 6 : start + 12] = ((pcr + (ticks << 15)) % 2**48).to_bytes(6)
    return bytes(out)


@dataclass(frozen=True)
class Component:
    """One PID of a service, filled from the PID `source_pid` of the stream `source`."""

    pid: int
    stream_type: int
    source: bytes = b""
    source_pid: int = 0
    descriptors: bytes = b""
    scrambled: bool = False

    def packets(self) -> list[tuple[float, bytes]]:
        """Each with its position in the source, from 0 to 1."""
        chance, packets = random.Random(self.pid), split(self.source)
        placed = []
        for index, old in enumerate(packets):
            if pid_of(old) == self.source_pid:
                new = b"\x47" + ((old[1] & 0xE0) << 8 | self.pid).to_bytes(2) + old[3:]
                if self.scrambled:
                    new = new[:3] + bytes([0x90 | old[3] & 0x0F]) + chance.randbytes(184)
                placed.append((index / len(packets), new))
        return placed


@dataclass(frozen=True)
class Service:
    number: int
    name: str
    components: Sequence[Component]


def language(code: str, described: bool = False) -> bytes:
    return b"\x0a\x04" + code.encode() + bytes([3 if described else 0])


def private_data(pid: int, payload: bytes, count: int = 40) -> bytes:
    """A run of packets that each start with this payload."""
    head = b"\x47" + (0x4000 | pid).to_bytes(2)
    return b"".join(
        head + bytes([0x10 | n % 16]) + payload.ljust(184, b"\xff") for n in range(count)
    )


def section(table: int, body: bytes, flags: int = 0xB000) -> bytes:
    """With its pointer field and CRC."""
    data = bytes([table]) + (flags | len(body) + 4).to_bytes(2) + body
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ (0x04C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return b"\0" + data + crc.to_bytes(4)


def multiplex(services: Sequence[Service], version: int = 0, tables: int = 60) -> bytes:
    """The PAT and PMTs come `tables` times. Service names come a tenth as often, and late."""

    def table(pid: int, kind: int, owner: int, body: bytes, times: range) -> None:
        head = owner.to_bytes(2) + bytes([0xC1 | version << 1, 0, 0])
        packets = split(private_data(pid, section(kind, head + body), len(times)))
        placed.extend((n / tables, packet) for n, packet in zip(times, packets, strict=True))

    placed: list[tuple[float, bytes]] = []
    pat = b"".join(s.number.to_bytes(2) + (0xF000 + s.number).to_bytes(2) for s in services)
    table(0, 0x00, 1, pat, range(tables))
    sdt = b"\0\1\xff"
    for service in services:
        pmt = (0xE000 | service.components[0].pid).to_bytes(2) + b"\xf0\0"
        for part in service.components:
            pmt += bytes([part.stream_type]) + (0xE000 | part.pid).to_bytes(2)
            pmt += (0xF000 | len(part.descriptors)).to_bytes(2) + part.descriptors
        table(0x1000 + service.number, 0x02, service.number, pmt, range(tables))
        name = b"\x15" + service.name.encode()  # 0x15 announces UTF-8.
        descriptor = bytes([0x48, len(name) + 3, 1, 0, len(name)]) + name
        sdt += service.number.to_bytes(2) + b"\xfc" + (0x8000 | len(descriptor)).to_bytes(2)
        sdt += descriptor
    table(0x11, 0x42, 1, sdt, range(9, tables, 10))
    placed += [packet for s in services for part in s.components for packet in part.packets()]
    return b"".join(packet for _, packet in sorted(placed, key=lambda entry: entry[0]))


def service_of(stream: bytes, number: int = 1, name: str = "One", pid: int = 0x100) -> Service:
    """An H.264 and AAC stream from FFmpeg's muxer, moved to `pid` and the next."""
    picture = Component(pid, H264, stream, PICTURE_PID)
    return Service(number, name, [picture, Component(pid + 1, AAC, stream, SOUND_PID)])
