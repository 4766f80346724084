"""Makes a new library's recipe from a papers' profile, or from a user's own profile file."""

import difflib
import json
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from cbcdmon.engine.uniform.detectors import MEASURES
from cbcdmon.engine.uniform.profile import MATCHERS, MOST_LEVELS, PAPERS, Profile
from cbcdmon.engine.uniform.vocabularies import DESCRIBERS, read_vocabulary
from cbcdmon.errors import UsageError
from cbcdmon.library.record import Recipe
from cbcdmon.matching.result_fusion import Thresholds

CALIBRATION_FILE = "calibration.json"
_CHOICES: dict[str, Iterable[object]] = {
    "base": PAPERS,
    "detectors": MEASURES,
    "matcher": MATCHERS,
    "levels": range(MOST_LEVELS + 1),
    "inset": (True, False),
    "background": (True, False),
    "mirror": (True, False),
}


def uniform_recipe(name: str, vocabularies: Path | None = None) -> Recipe:
    """`name` is a papers' profile or a TOML file. The recipe's name lists what that changes."""
    base, profile = load_profile(name)
    chosen, usual = vars(profile), vars(PAPERS[base])
    changes = {key: chosen[key] for key in _CHOICES if chosen.get(key) != usual.get(key)}
    base += f" {json.dumps(changes)}" if changes else ""
    stored = {d: read_vocabulary(d, vocabularies) for d in profile.detectors if d in DESCRIBERS}
    return Recipe(base, stored, profile.to_bytes())


def load_profile(name: str) -> tuple[str, Profile]:
    """The name of its base, and the profile with the packaged thresholds for its matcher."""
    settings = {"base": name} if name in PAPERS else _read(Path(name))
    base = settings.pop("base")
    profile = replace(PAPERS[base], **settings)
    packaged = json.loads((resources.files("cbcdmon") / "data" / CALIBRATION_FILE).read_bytes())
    tables = {d: tuple(t) for d, t in packaged["equalisation"].items() if d in profile.detectors}
    thresholds = Thresholds(**packaged["thresholds"][profile.scoring])
    return base, replace(profile, thresholds=thresholds, equalisation=tables)


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        known = ", ".join(["default", *PAPERS])
        raise UsageError(
            f"there is no profile {str(path)!r}: name {known} or a TOML file"
        ) from None
    except ValueError as error:
        raise UsageError(f"{path}: not TOML in UTF-8: {error}") from None
    for key, value in settings.items():
        if key not in _CHOICES:
            (nearest,) = difflib.get_close_matches(key, _CHOICES, 1, 0)
            raise UsageError(f"{path}: unknown key {key!r}; the nearest is {nearest!r}")
        if key == "detectors" and not (isinstance(value, list) and value):
            raise UsageError(f"{path}: detectors must be a list of at least one name")
        choices = [json.dumps(choice) for choice in _CHOICES[key]]
        for item in value if key == "detectors" else [value]:
            if (text := json.dumps(item, default=str)) not in choices:
                raise UsageError(
                    f"{path}: {key} cannot be {text}; choose from {', '.join(choices)}"
                )
    if "base" not in settings:
        raise UsageError(f'{path}: it needs base = "multimodal" or base = "tree"')
    if "detectors" in settings:
        settings["detectors"] = tuple(name for name in MEASURES if name in settings["detectors"])
    return settings
