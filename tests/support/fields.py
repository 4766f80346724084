"""Field-coded H.264 (PAFF), which x264 cannot make. Every macroblock is uncompressed PCM."""

import cv2
import numpy as np

from cbcdmon.arrays import Array

WIDTH, HEIGHT = 256, 160
_PCM = 25


def _ue(value: int) -> str:
    bits = f"{value + 1:b}"
    return "0" * (len(bits) - 1) + bits


def _bytes(bits: str) -> bytes:
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def _parameter_sets() -> bytes:
    size = _ue(WIDTH // 16 - 1) + _ue(HEIGHT // 32 - 1)
    # Ids, 8-bit frame numbers, order as decoded, one reference, the size, field pictures allowed.
    sps = _ue(0) + _ue(4) + _ue(2) + _ue(1) + "0" + size + "0" + "0" + "1" + "0"
    # Pixels of 10:9, for a 16:9 picture.
    vui = "1" + "1" + f"{255:08b}{10:016b}{9:016b}" + "0" * 8
    pps = _ue(0) * 2 + "00" + _ue(0) * 3 + "000" + _ue(0) * 3 + "000"
    return b"\0\0\0\1\x67\x4d\0\x1e" + _bytes(sps + vui + "1") + b"\0\0\0\1\x68" + _bytes(pps + "1")


def _macroblocks(plane: Array, side: int) -> Array:
    rows, columns = plane.shape[0] // side, plane.shape[1] // side
    return plane.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows * columns, -1)


def field_pair(bgr: Array, number_in_gop: int) -> bytes:
    """A frame as two field pictures. The first of a GOP is an IDR picture."""
    yuv = cv2.cvtColor(cv2.resize(bgr, (WIDTH, HEIGHT)), cv2.COLOR_BGR2YUV_I420)
    luma, (blue, red) = yuv[:HEIGHT], yuv[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
    coded = b""
    for bottom in (0, 1):
        idr = number_in_gop == 0 and not bottom
        header = _ue(0) + _ue(7) + _ue(0) + f"{number_in_gop:08b}" + f"1{bottom}"
        header += (_ue(0) + "00" if idr else "0") + _ue(0)
        planes = [(luma, 16), (blue, 8), (red, 8)]
        blocks = np.hstack([_macroblocks(plane[bottom::2], side) for plane, side in planes])
        coded += b"\0\0\0\1\x09\x10" + (_parameter_sets() if idr else b"")
        coded += b"\0\0\1" + (b"\x65" if idr else b"\x61") + _bytes(header + _ue(_PCM))
        coded += _bytes(_ue(_PCM)).join(block.tobytes() for block in blocks) + b"\x80"
    return coded
