"""The one place that maps a library's profile to the code that indexes and watches for it."""

from pathlib import Path

from cbcdmon.engine.indexer import CascadeIndexer
from cbcdmon.engine.recorder import Indexer, Recorder
from cbcdmon.engine.watcher import CascadeWatcher, Watcher
from cbcdmon.errors import UsageError
from cbcdmon.fingerprint.words import VOCABULARY_FILE, Vocabulary
from cbcdmon.library.record import Recipe
from cbcdmon.library.store import Library, default_recipe
from cbcdmon.media.buffer import PacketBuffer


def load_recipe(profile: str, vocabularies: Path | None = None) -> Recipe:
    """The recipe for a new library. `vocabularies` is a folder that `cbcdmon train` wrote."""
    if profile == "default":
        if vocabularies is None:
            return default_recipe()
        try:
            data = (vocabularies / VOCABULARY_FILE).read_bytes()
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}") from None
        Vocabulary.from_bytes(data)
        return Recipe("default", {"orb": data})
    raise UsageError(f"there is no profile {profile!r}")


def make_recorder(recipe: Recipe) -> Recorder:
    indexer: Indexer = CascadeIndexer(Vocabulary.from_bytes(recipe.vocabularies["orb"]))
    return Recorder(indexer, recipe.digest)


def make_watcher(library: Library, buffer: PacketBuffer) -> Watcher:
    return CascadeWatcher(library, buffer)
