"""The default profile's one learned setting: the score that a detection needs to be reported."""

import json

from cbcdmon.errors import UsageError

FORMAT = 1


def read_floor(settings: bytes) -> float:
    if not settings:
        return 0.0
    stored = json.loads(settings)
    if stored["format"] > FORMAT:
        raise UsageError(f"the library's settings have format {stored['format']}: upgrade cbcdmon")
    return float(stored["least_score"])


def floor_settings(least_score: float) -> bytes:
    return json.dumps({"format": FORMAT, "least_score": least_score}).encode()
