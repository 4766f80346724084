"""A reference's postings under one of the papers' profiles."""

from cbcdmon.arrays import Array
from cbcdmon.engine import recorder
from cbcdmon.engine.uniform.detectors import Rows, picture_detectors, sound_detectors, table_name
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.engine.uniform.sampling import active_picture, usable_picture
from cbcdmon.fingerprint import proxy
from cbcdmon.library.record import Postings, Recipe
from cbcdmon.media.frames import Frame


class UniformIndexer:
    def __init__(self, recipe: Recipe) -> None:
        profile = Profile.from_bytes(recipe.settings)
        self._fps = profile.fps
        self._pictures = picture_detectors(profile.detectors, recipe)
        self._sounds = sound_detectors(profile.detectors)
        self._next = 0

    def picture(self, frame: Frame, reference_s: float) -> recorder.Rows:
        due_s = self._next / self._fps
        if reference_s < due_s - 0.5 / proxy.FPS:
            return []
        self._next += 1
        if not self._pictures or (bgr := usable_picture(frame)) is None:
            return []
        active = active_picture(bgr)
        return [_postings(d.name, d.rows(active)[0], due_s) for d in self._pictures]

    def sound(self, samples: Array, decibels: Array) -> recorder.Rows:
        return [
            _postings(detector.name, rows, reference_s)
            for detector in self._sounds
            for reference_s, rows in detector.feed(samples)
            if rows
        ]

    def flush(self) -> recorder.Rows:
        return []


def _postings(detector: str, rows: Rows, reference_s: float) -> tuple[str, Postings]:
    return table_name(detector), Postings.of(rows.keys, reference_s + rows.later_s, **rows.columns)
