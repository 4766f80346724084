"""Synthetic references and channels for tests that run the daemon."""

from dataclasses import dataclass
from pathlib import Path

from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.evaluation.programme import Encoding, Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.library.store import Library

RADIO = Encoding(picture_codec=None)


@dataclass(frozen=True)
class Station:
    """A library, and a transport stream that airs what is in it."""

    library: Path
    channel: Path

    @property
    def toml(self) -> str:
        return f'library = "{self.library}"\n'


def make_station(
    folder: Path,
    schedule: list[tuple[str | None, float]],
    encoding: Encoding | None = None,
    profile: str = "default",
) -> Station:
    """`schedule` lists (reference, seconds), where None is something that no reference holds."""
    seeds: dict[str, int] = {}
    pieces = []
    with Library.open(folder / "library", create=True, recipe=load_recipe(profile)) as library:
        for position, (name, seconds) in enumerate(schedule):
            seed = seeds.setdefault(name, 100 + position) if name else position
            pieces.append(Piece(Footage(seed), seconds))
            if name and not library.get(name):
                path = write_programme(folder / f"{name}.mp4", pieces[-1:], encoding)
                library.add(name, fingerprint_file(path, library.recipe), {"brand": name.title()})
    return Station(folder / "library", write_programme(folder / "channel.ts", pieces, encoding))
