"""Splits footage into references and filler, and renders altered recordings as TRECVID does."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError
from cbcdmon.evaluation.alterations import FPS, PICTURE, Studio
from cbcdmon.evaluation.clips import SHORTEST_CLIP_S, Clip, Recording, cut_clips
from cbcdmon.evaluation.programme import SAMPLE_RATE, Encoding, Piece, Size, write_tracks
from cbcdmon.evaluation.sound_alterations import SOUND, alter_sound
from cbcdmon.evaluation.synthetic import Black, Footage
from cbcdmon.evaluation.trial import Case, Copy, Trial
from cbcdmon.media.files import MediaFile

WIDEST = 640
COPY_S = (4, 14)
FILLER_S = (3, 6)
_SPEECH_S = 30


@dataclass(frozen=True)
class Plan:
    """`wanted` holds parts (`picture`, `sound`, `both`), alterations (`V2`) or whole cells."""

    wanted: Sequence[str]
    cases: int
    minutes: float
    seed: int
    speech: Path | None = None

    def cells(self) -> list[str]:
        cells = [f"picture/{name}" for name in PICTURE] + [f"sound/{name}" for name in SOUND]
        cells += [f"both/{picture}+{sound}" for picture in PICTURE for sound in SOUND]
        return [cell for cell in cells if {cell, *cell.split("/")} & set(self.wanted)]


def render_trial(
    footage: Sequence[Path], folder: Path, plan: Plan, note: Callable[[str], None]
) -> Trial:
    """`note` is told of progress. A part that the footage has too little for is left out."""
    speech = Recording(plan.speech) if plan.speech else Footage(plan.seed, "speech")
    voice = speech.samples(0, _SPEECH_S)
    for name in ("references", "filler", "streams"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    clips, size = _cut(footage, folder / "filler", plan.minutes, note)
    references, filler = _split(clips, folder / "references")
    dealer = _Dealer(np.random.default_rng(plan.seed), references, filler, size, voice)
    cases: list[Case] = []
    for part, cells in itertools.groupby(plan.cells(), lambda cell: cell.split("/")[0]):
        if not filler or not dealer.spans(part):
            continue
        for cell in cells:
            note(f"rendering {cell}")
            for number in range(plan.cases):
                path = folder / "streams" / f"s{len(cases):04}.ts"
                cases.append(dealer.render(cell, number, path))
    if not cases:
        raise InputError(
            f"too little footage: it takes two files of {SHORTEST_CLIP_S} s, or one of a minute, "
            "that are neither blank nor silent"
        )
    trial = Trial(folder, cases)
    trial.save()
    return trial


def _cut(
    footage: Sequence[Path], folder: Path, minutes: float, note: Callable[[str], None]
) -> tuple[list[Clip], Size]:
    """Short files are used whole, and long ones share what is left of the minutes."""
    lengths, width = {}, 160
    for path in footage:
        with MediaFile(path) as file:
            packets = file.packets()
            first = list(itertools.islice(packets, 100))
            width = min(max(width, *(packet.codec.width for packet in first)), WIDEST)
            lengths[path] = int(
                file.seconds or max(p.stream_s for p in itertools.chain(first, packets))
            )
    size = width // 32 * 32, width // 32 * 18
    left_s = minutes * 60
    for count, path in zip(
        range(len(lengths), 0, -1), sorted(lengths, key=lengths.__getitem__), strict=True
    ):
        share_s = max(left_s / count, SHORTEST_CLIP_S) if left_s > 0 else 0
        lengths[path] = min(lengths[path], int(share_s))
        left_s -= lengths[path]
    clips: list[Clip] = []
    for number, (path, seconds) in enumerate(lengths.items()):
        note(f"cutting {path}")
        clips += cut_clips(path, seconds, size, folder / f"clip{number:03}")
    return clips, size


def _split(clips: list[Clip], folder: Path) -> tuple[list[Clip], list[Clip]]:
    """About the first two thirds become references: whole files, unless there is only one."""
    references, filler = [], []
    for with_picture in (True, False):
        kind = [clip for clip in clips if clip.visible.any() == with_picture]
        borders = [n for n in range(1, len(kind)) if kind[n].origin != kind[n - 1].origin]
        cut = min(
            borders or range(1, len(kind)), key=lambda n: abs(n - len(kind) * 2 / 3), default=0
        )
        filler += kind[cut:]
        for clip in kind[:cut]:
            path = clip.recording.path.replace(folder / clip.recording.path.name)
            references.append(Clip(Recording(path), clip.origin, clip.visible, clip.audible))
    return references, filler


@dataclass(frozen=True)
class _Dealer:
    rng: np.random.Generator
    references: Sequence[Clip]
    filler: Sequence[Clip]
    size: Size
    voice: Array

    def spans(self, part: str) -> list[tuple[Clip, int, int]]:
        """Each stretch of a reference that could be copied: its first second, and how many."""
        return [
            (clip, start, length)
            for clip in self.references
            for start in range(clip.seconds - COPY_S[0])
            if (length := int(np.append(clip.usable(part)[start:], False).argmin())) > COPY_S[0]
        ]

    def render(self, cell: str, number: int, path: Path) -> Case:
        """TRECVID's three kinds in turn: a copy amid filler, filler alone, and a copy alone."""
        part, names = cell.split("/")[0], cell.split("/")[1].split("+")
        pieces = [] if number % 3 == 2 else [self._filler(part), self._filler(part)]
        copies = []
        if number % 3 != 1:
            before_s = pieces[0].seconds if pieces else 0.0
            reference, piece = self._copy(part)
            pieces.insert(len(pieces) // 2, piece)
            spans = before_s, before_s + piece.seconds, piece.start_s, piece.start_s + piece.seconds
            copies.append(Copy(reference, *(round(time_s, 3) for time_s in spans)))
        sound = np.concatenate([piece.samples(FPS) for piece in pieces])
        if part != "picture":
            voice = np.roll(self.voice, self.rng.integers(len(self.voice)))
            sound = alter_sound(names[-1], sound, voice)
        encoding = Encoding(self.size, FPS, picture_codec=None if part == "sound" else "libx264")
        write_tracks(path, self._frames(names[0], pieces), sound, encoding)
        return Case(path.stem, cell, len(sound) / SAMPLE_RATE, tuple(copies))

    def _frames(self, name: str, pieces: Sequence[Piece]) -> Iterator[Array]:
        alter = PICTURE[name](Studio(self.rng, self.size, self._filler("picture").source))
        frames = (frame for piece in pieces for frame in piece.frames(self.size, FPS))
        for number, frame in enumerate(frames):
            yield alter(frame, number / FPS)

    def _copy(self, part: str) -> tuple[str, Piece]:
        """A copy of the picture alone has other sound."""
        spans = self.spans(part)
        clip, first, length = spans[self.rng.integers(len(spans))]
        seconds = self._frame_time(COPY_S[0], min(COPY_S[1], length - 1))
        dub = self._filler("sound").source if part == "picture" else None
        piece = Piece(clip.recording, seconds, self._frame_time(first, first + 1), dub=dub)
        return clip.recording.path.stem, piece

    def _filler(self, part: str) -> Piece:
        clips = [clip for clip in self.filler if clip.usable(part).any()]
        seconds = self._frame_time(*FILLER_S)
        if not clips:
            return Piece(Black(), seconds)
        clip = clips[self.rng.integers(len(clips))]
        return Piece(clip.recording, seconds, self._frame_time(0, max(clip.seconds - seconds, 0)))

    def _frame_time(self, low_s: float, high_s: float) -> float:
        return int(self.rng.uniform(low_s, high_s) * FPS) / FPS
