"""The one place that maps a library's profile to the code that indexes and watches for it.

The papers' profiles are imported on demand, so that the default one does not pay for them.
"""

from pathlib import Path

from cbcdmon.engine.indexer import CascadeIndexer
from cbcdmon.engine.recorder import Recorder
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
    from cbcdmon.engine.uniform.recipes import uniform_recipe

    return uniform_recipe(profile, vocabularies)


def make_recorder(recipe: Recipe) -> Recorder:
    if recipe.profile == "default":
        vocabulary = Vocabulary.from_bytes(recipe.vocabularies["orb"])
        return Recorder(CascadeIndexer(vocabulary), recipe.digest)
    from cbcdmon.engine.uniform.indexer import UniformIndexer

    return Recorder(UniformIndexer(recipe), recipe.digest)


def make_watcher(library: Library, buffer: PacketBuffer, live: Library | None = None) -> Watcher:
    """Only the default profile follows live references, from a library of the same recipe."""
    if live and (library.profile != "default" or live.recipe_digest != library.recipe_digest):
        raise UsageError("live references need the default profile, and the library's vocabulary")
    if library.profile == "default":
        return CascadeWatcher(library, buffer, live)
    from cbcdmon.engine.uniform.watcher import UniformWatcher

    return UniformWatcher(library)
