"""Compares pictures on a small grid: by texture, and by what moves.

Texture says that two pictures show the same scene. Only motion says that they show the same
moment, since whatever stays still (the set, a logo, bars) cancels out of a difference of frames.
"""

import functools

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.matching.placement import GRID, Placement

# In grey levels. Raising either ignores more noise, and more faint detail with it.
TEXTURE_FLOOR = 1.2
MOTION_FLOOR = 1.2
# Motion with this much energy, about as many moving cells, counts half.
HALF_ACTIVE = 6.0
BLANK_TEXTURE = 12.0
MOST_SHAKE = 4  # cells each way


@functools.cache
def _gaussian(length: int, sigma: float) -> Array:
    weights = np.exp(-0.5 * ((np.arange(length) - np.arange(length)[:, None]) / sigma) ** 2)
    weights[weights < 1e-3] = 0  # denormal numbers are slow
    normalised: Array = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return normalised


def _blur(stack: Array, sigma: float) -> Array:
    width, height = GRID
    across = (stack.reshape(-1, width) @ _gaussian(width, sigma).T).reshape(stack.shape)
    blurred: Array = _gaussian(height, sigma) @ across
    return blurred


def detail(frames: Array) -> Array:
    """Proxy-sized frames, halved and band-passed: what both comparisons start from."""
    width, height = GRID
    halved = cv2.resize(
        frames.reshape(-1, 2 * width), (width, height * len(frames)), interpolation=cv2.INTER_AREA
    )
    grid = halved.reshape(-1, height, width).astype(np.float32)
    bands: Array = _blur(grid, 0.9) - _blur(grid, 3.0)
    return bands


def stream_detail(grays: list[Array], placement: Placement) -> Array:
    return detail(np.stack([placement.undo(gray) for gray in grays]))


def registered(seen: Array, originals: Array, visible: Array) -> Array:
    """Each of the stream's details, slid onto its original: a hand-held camera wanders."""
    inner = np.s_[:, MOST_SHAKE:-MOST_SHAKE, MOST_SHAKE:-MOST_SHAKE]
    shown, wanted = (
        texture(side, visible).reshape(side.shape).astype(np.float32) for side in (seen, originals)
    )
    slid = seen.copy()
    for row, template in enumerate(wanted[inner]):
        fits = cv2.matchTemplate(shown[row], template, cv2.TM_CCORR_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(fits)
        if best > 0.3 and min(x, y) > 0 and max(x, y) < 2 * MOST_SHAKE:
            across = x - MOST_SHAKE + _summit(*fits[y, x - 1 : x + 2])
            down = y - MOST_SHAKE + _summit(*fits[y - 1 : y + 2, x])
            matrix = np.array([[1, 0, across], [0, 1, down]], float)
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            slid[row] = cv2.warpAffine(seen[row], matrix, GRID, None, flags, cv2.BORDER_REPLICATE)
    return slid


def _summit(before: float, top: float, after: float) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    return (after - before) / (2 * (2 * top - before - after) + 1e-6)


def texture(details: Array, visible: Array) -> Array:
    """One row a frame, with the same contrast everywhere, so that each area has an equal say.

    Lines that cross the whole picture are taken out: unrelated pictures share bars and tickers.
    """
    even: Array = details * visible / np.sqrt(_blur(details**2, 3.5) + TEXTURE_FLOOR**2)
    width, height = GRID
    across = even @ np.ones((width, 1), np.float32) / (visible.sum(axis=1, keepdims=True) + 1)
    even -= across * visible
    even -= np.ones((1, height), np.float32) @ even / (visible.sum(axis=0) + 1) * visible
    return even.reshape(len(even), -1)


def motion(before: Array, after: Array, visible: Array, steady: bool = False) -> Array:
    """One row for each change from `before` to `after`.

    `steady` first takes out what a shaking camera or a flickering light would explain.
    """
    change = (after - before) * visible
    if steady:
        scene = after + before
        causes = np.zeros((len(scene), 3, *scene.shape[1:]), np.float32)
        causes[:, 0] = scene
        np.subtract(scene[:, 2:], scene[:, :-2], out=causes[:, 1, 1:-1])
        np.subtract(scene[:, :, 2:], scene[:, :, :-2], out=causes[:, 2, :, 1:-1])
        causes *= visible
        causes = causes.reshape(len(scene), 3, -1)
        normal = causes @ causes.transpose(0, 2, 1) + np.eye(3, dtype=np.float32)
        amounts = np.linalg.solve(normal, causes @ change.reshape(len(scene), -1, 1))
        change = change - (amounts.transpose(0, 2, 1) @ causes).reshape(change.shape)
    power = _blur(change**2, 2.5)
    even: Array = change * np.sqrt(power) / (power + MOTION_FLOOR**2)
    return even.reshape(len(even), -1)


def lively_cells(motions: Array) -> Array:
    """Near 1 where the reference ever moves, so that overlays on its still parts are ignored."""
    power = _blur((motions**2).mean(axis=0).reshape(1, *GRID[::-1]), 2.0).ravel()
    weights: Array = 0.15 + 0.85 * power / (power + 0.3 * power.mean() + 1e-6)
    return weights


def energy(rows: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", rows, rows)
    return squares


def activity(motions: Array) -> Array:
    """From 0 for a still picture to 1."""
    moving = energy(motions)
    share: Array = moving / (moving + HALF_ACTIVE)
    return share


def blank(textures: Array) -> Array:
    return energy(textures) < BLANK_TEXTURE


def unit(rows: Array) -> Array:
    scaled: Array = rows / np.sqrt(energy(rows) + 1e-2)[:, None]
    return scaled


def cosines(rows: Array, others: Array) -> Array:
    """Row by row."""
    products: Array = np.einsum("ij,ij->i", rows, others)
    products /= np.sqrt((energy(rows) + 1e-2) * (energy(others) + 1e-2))
    return products
