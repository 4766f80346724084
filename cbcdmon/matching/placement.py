"""Where a reference's picture lies in the stream's: fitted to points, refined on pixels."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.findings import Region
from cbcdmon.fingerprint.proxy import HEIGHT, WIDTH

GRID = (WIDTH // 2, HEIGHT // 2)  # the size at which pictures are compared
LEAST_VISIBLE = 0.22  # of the reference; a portrait crop of a 16:9 picture shows 0.32
SMALLEST_SIDE = 0.15  # of the stream's picture; a portrait inset may be half as wide
_CORNERS = np.array([[[0, 0], [1, 0], [1, 1], [0, 1]]], float)


def _to_pixels(width: int, height: int) -> Array:
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


_FROM_PROXY = np.linalg.inv(_to_pixels(WIDTH, HEIGHT))
_GRID_SHARES = np.stack(np.meshgrid(*((np.arange(n) + 0.5) / n for n in GRID)), axis=-1)


@dataclass(frozen=True, eq=False)
class Placement:
    """A homography from shares of the reference's picture to shares of the stream's."""

    matrix: Array

    @classmethod
    def filling(cls, region: Region, mirrored: bool = False) -> "Placement":
        x, width = (
            (region.x + region.width, -region.width) if mirrored else (region.x, region.width)
        )
        return cls(np.array([[width, 0, x], [0, region.height, region.y], [0, 0, 1]]))

    @functools.cached_property
    def corners(self) -> Array:
        corners: Array = cv2.perspectiveTransform(_CORNERS, self.matrix)[0]
        return corners

    @property
    def mirrored(self) -> bool:
        return bool(self.corners[1, 0] < self.corners[0, 0])

    @functools.cached_property
    def region(self) -> Region:
        inside = self.corners.clip(0, 1)
        (x, y), (width, height) = inside.min(axis=0).tolist(), np.ptp(inside, axis=0).tolist()
        return Region(x, y, width, height)

    @functools.cached_property
    def visible(self) -> Array:
        """1 on the cells of the grid that the stream shows, less a rim; 0 elsewhere."""
        x, y = cv2.perspectiveTransform(_GRID_SHARES, self.matrix).transpose(2, 0, 1)
        inside = ((x > 0) & (x < 1) & (y > 0) & (y < 1)).astype(np.float32)
        return cv2.erode(inside, np.ones((3, 3)), borderType=cv2.BORDER_CONSTANT, borderValue=[0])

    @property
    def plausible(self) -> bool:
        sides = np.abs(self.corners - self.corners[[1, 2, 3, 0]])
        along, across = sides[range(4), [0, 1, 0, 1]], sides[range(4), [1, 0, 1, 0]]
        return bool(
            along.max() > SMALLEST_SIDE
            and along.min() > SMALLEST_SIDE / 2
            and (across / along).max() < 1.5
            and max(along[0] / along[2], along[2] / along[0]) < 1.6
            and max(along[1] / along[3], along[3] / along[1]) < 1.6
            and self.visible.mean() >= LEAST_VISIBLE
        )

    def distance(self, other: "Placement") -> float:
        return float(np.abs(self.corners - other.corners).max())

    def undo(self, gray: Array) -> Array:
        """The stream's picture as the reference's proxy would show it."""
        matrix = _to_pixels(*gray.shape[::-1]) @ self.matrix @ _FROM_PROXY
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(gray, matrix, (WIDTH, HEIGHT), None, flags, cv2.BORDER_REPLICATE)

    def refined(self, gray: Array, original: Array) -> "Placement":
        """Follow the original's corners into the stream's picture, and fit again."""
        target = _even_contrast(original)
        mask = cv2.resize(self.visible.astype(np.uint8), (WIDTH, HEIGHT))
        points = cv2.goodFeaturesToTrack(target, 80, 0.02, 7, mask=mask, blockSize=5)
        if points is None or len(points) < 8:
            return self
        seen = _even_contrast(self.undo(gray))
        stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 8, 0.05)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            target, seen, points, points.copy(), winSize=(16, 16), maxLevel=2, criteria=stop
        )
        correction = _fit_motion(points[found > 0], moved[found > 0])
        if correction is None:
            return self
        better = Placement(self.matrix @ _FROM_PROXY @ correction @ np.linalg.inv(_FROM_PROXY))
        return better if better.plausible else self


def _even_contrast(gray: Array) -> Array:
    detail: Array = cv2.GaussianBlur(gray.astype(np.float32), (5, 5), 0.9)
    detail -= cv2.blur(detail, (11, 11))
    detail /= np.sqrt(cv2.blur(detail * detail, (15, 15)) + 6)
    return cv2.convertScaleAbs(detail, alpha=45, beta=128)


def _fit_motion(before: Array, after: Array) -> Array | None:
    """An affine map, or a homography where that explains clearly more of the points."""
    if len(before) < 8:
        return None
    affine, fits = cv2.estimateAffine2D(before, after, ransacReprojThreshold=1.0, maxIters=100)
    if affine is None or fits.sum() < 6:
        return None
    if fits.mean() < 0.85:
        bent, more = cv2.findHomography(before, after, cv2.RANSAC, 1.0, maxIters=60)
        if bent is not None and more.sum() > 1.1 * fits.sum() + 2:
            return np.asarray(bent)
    return np.vstack([affine, [0, 0, 1]])


def fit_points(
    original: Array, seen: Array, scale: Array, mirrored: bool, fewest: int
) -> tuple[Placement, Array] | None:
    """The placement that most point matches agree on, and which those are, if there are enough.

    Points are upright and know their size, so each match alone proposes a placement. `scale` is
    that size ratio along each axis, in shares.
    """
    scale = scale * (-1 if mirrored else 1, 1)
    across, down = ((original[:, n] - original[:, n, None]) * scale[:, n, None] for n in (0, 1))
    x, y = seen.T
    error = np.sqrt((x - x[:, None] - across) ** 2 + (y - y[:, None] - down) ** 2)
    alike = np.abs(np.log(scale[:, 1] / scale[:, 1, None])) < 0.35
    slack = 0.025 * scale[:, 1, None].clip(0.5, 1.5) + 0.22 * np.sqrt(across**2 + down**2)
    agree = alike & (error < slack)
    fits = agree[agree.sum(axis=1).argmax()]
    if fits.sum() < fewest:
        return None
    for tolerance in (0.06, 0.03, 0.025):
        # The prior keeps a handful of points from shearing the picture.
        prior = np.diag(np.exp(np.log(np.abs(scale[fits])).mean(axis=0)) * np.sign(scale[0]))
        here, there = original[fits].mean(axis=0), seen[fits].mean(axis=0)
        a, b = original[fits] - here, seen[fits] - there
        linear = np.linalg.solve(a.T @ a + 0.02 * np.eye(2), a.T @ b + 0.02 * prior)
        error = np.linalg.norm((original - here) @ linear + there - seen, axis=1)
        closer = error < tolerance * np.clip(prior[1, 1], 0.5, 1.5)
        if closer.sum() < 2:
            break
        fits = closer
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear.T, there - here @ linear
    return Placement(matrix), fits
