"""The vocabularies of the papers' detectors: the packaged ones, and training others."""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from pathlib import Path

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import UsageError
from cbcdmon.fingerprint import dcsift, keypoints
from cbcdmon.fingerprint.vocabulary_tree import VocabularyTree, train_tree

BRANCHING = 10
PAPER_DEPTH = 6


def dense_bytes(dense: dcsift.Dense) -> Array:
    """Unit descriptors as the uint8 that vocabularies work on."""
    scaled: Array = np.minimum(dense.descriptors * 720, 255).astype(np.uint8)
    return scaled


DESCRIBERS: dict[str, Callable[[Array], Array]] = {
    "dcsift": lambda bgr: dense_bytes(dcsift.describe(bgr)),
    "sift": keypoints.sift_descriptors,
    "orb": keypoints.orb_descriptors,
}


def file_name(detector: str) -> str:
    return f"{detector}-tree.npz"


def read_vocabulary(detector: str, folder: Path | None = None) -> bytes:
    """From a folder that `cbcdmon train` wrote, or else the packaged one."""
    if folder is None:
        return (resources.files("cbcdmon") / "data" / file_name(detector)).read_bytes()
    path = folder / file_name(detector)
    try:
        VocabularyTree.from_bytes(data := path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}: run `cbcdmon train --profile`") from None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(f"{path} is damaged, or is no vocabulary") from None
    return data


def train_vocabularies(
    pictures: Iterable[Array], detectors: Sequence[str], depth: int = PAPER_DEPTH, seed: int = 0
) -> dict[str, VocabularyTree]:
    """Every other picture is mirrored, since neighbouring frames would teach little more."""
    described: dict[str, list[Array]] = {name: [] for name in detectors if name in DESCRIBERS}
    for number, bgr in enumerate(pictures):
        for name, descriptors in described.items():
            descriptors.append(DESCRIBERS[name](cv2.flip(bgr, 1) if number % 2 else bgr))
    return {
        name: train_tree(descriptors, dcsift.WORDS, 1, seed=seed)
        if name == "dcsift"
        else train_tree(descriptors, BRANCHING, depth, binary=name == "orb", seed=seed)
        for name, descriptors in described.items()
    }
