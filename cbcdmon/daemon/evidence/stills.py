"""Pictures for people to look at."""

import cv2

from cbcdmon.arrays import Array
from cbcdmon.media.frames import Frame

JPEG_QUALITY = 85
# The standard deviation of luma below which a frame is black, a flat colour or deep in a fade.
LEAST_CONTRAST = 12


def has_contrast(frame: Frame) -> bool:
    return bool(frame.gray(32).std() >= LEAST_CONTRAST)


def view(frame: Frame, longer_side: int) -> Array:
    """BGR, by the fingerprints' scaler, which costs a fraction of FFmpeg's on large pictures."""
    width, height = (side + side % 2 for side in frame.size(longer_side))
    return cv2.cvtColor(frame.yuv(width, height), cv2.COLOR_YUV2BGR_I420)


def to_jpeg(picture: Array) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
