from collections import Counter

import cv2
import numpy as np
import pytest

from cbcdmon.engine.uniform.sampling import Splitter
from cbcdmon.errors import InputError
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.fingerprint import dcsift, keypoints
from cbcdmon.fingerprint.inset import Box, InsetFinder, is_black, without_borders
from cbcdmon.fingerprint.vocabulary_tree import VocabularyTree, bag_similarity, train_tree


def picture(seed, time_s=1.0, size=(384, 216)):
    return Footage(seed).frame(time_s, size)


def with_inset(time_s):
    frame = picture(1, time_s)
    frame[20:106, 200:354] = picture(2, time_s, (154, 86))
    return frame


def test_dense_sift_has_three_grids_of_unit_descriptors_and_drops_flat_patches():
    noise = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    dense = dcsift.describe(noise)
    assert dense.descriptors.shape == (15 * 11 + 9 * 7 + 7 * 5, 216)
    assert np.linalg.norm(dense.descriptors, axis=1) == pytest.approx(1, abs=1e-4)
    assert set(dense.cells.ravel()) == set(range(21))
    assert len(dcsift.describe(np.full_like(noise, 90)).descriptors) == 0


def test_shared_keys_add_up_to_the_21_cell_similarity():
    rng = np.random.default_rng(0)
    frames = [dcsift.describe(picture(1, time_s)) for time_s in (1.0, 1.1)]
    words = [rng.integers(0, 2, len(dense.cells)) for dense in frames]

    def in_cell(side, cell):
        dense = frames[side]
        rows = zip(words[side], dense.orientations, dense.scales, dense.cells, strict=True)
        return Counter((word, angle, scale) for word, angle, scale, cells in rows if cell in cells)

    pairs = [(in_cell(0, cell), in_cell(1, cell)) for cell in range(21)]
    expected = np.mean([(a & b).total() / max(a.total(), b.total()) for a, b in pairs])
    a, b = map(dcsift.terms, frames, words)
    _, i, j = np.intersect1d(a.keys, b.keys, return_indices=True)
    shares = dcsift.term_similarity(a.counts[i], a.cell_sizes[i], b.counts[j], b.cell_sizes[j])
    assert expected > 0.2
    assert shares.sum() == pytest.approx(expected)


def test_original_descriptors_tell_a_blurred_copy_from_another_scene():
    original = dcsift.describe(picture(1))
    blurred = dcsift.describe(cv2.GaussianBlur(picture(1), (0, 0), 2))
    assert dcsift.descriptor_similarity(original, blurred) > 0.8
    assert dcsift.descriptor_similarity(original, dcsift.describe(picture(2))) < 0.1


def test_mirrored_sift_equals_sift_of_the_mirrored_picture():
    derived = keypoints.mirrored_sift(keypoints.sift_descriptors(picture(1))).astype(float)
    direct = keypoints.sift_descriptors(cv2.flip(picture(1), 1)).astype(float)
    assert np.median(np.linalg.norm(derived[:, None] - direct, axis=2).min(axis=1)) < 60


@pytest.mark.parametrize("describe", [keypoints.sift_descriptors, keypoints.orb_descriptors])
def test_a_trained_tree_scores_by_the_papers_formula(describe):
    training = [describe(picture(seed)) for seed in range(10, 22)]
    binary = describe is keypoints.orb_descriptors
    tree = VocabularyTree.from_bytes(train_tree(training, 4, 6, binary=binary).to_bytes())
    assert len(tree.paths(training[0])) == 6

    def vector(image):
        bag, full = tree.bag(describe(image)), np.zeros(len(tree.idf))
        full[bag.keys] = bag.weights
        return full

    original, copy, other = map(vector, (picture(1), picture(1, 1.04), picture(2)))
    assert original.sum() == pytest.approx(1)
    score = bag_similarity(original, copy).sum()
    assert score == pytest.approx(1 - np.abs(original - copy).sum() / 2, abs=1e-5)
    assert score > 1.3 * bag_similarity(original, other).sum()
    assert len(tree.bag(describe(np.zeros((90, 160, 3), np.uint8))).keys) == 0


def test_training_refuses_too_little_footage():
    with pytest.raises(InputError, match="training needs 20000"):
        train_tree([keypoints.sift_descriptors(picture(1))], 10, 6)


def test_an_inset_is_found_to_the_pixel_and_a_plain_scene_has_none():
    finder, plain = InsetFinder(), InsetFinder()
    for time_s in np.arange(0, 2, 1 / 3):
        box, nothing = finder.find(with_inset(time_s)), plain.find(picture(1, time_s))
    assert (box.left, box.top, box.right, box.bottom) == pytest.approx((200, 20, 354, 106), abs=2)
    assert nothing is None


def test_a_frame_splits_into_whole_inset_and_background():
    splitter = Splitter(inset=True, background=True)
    for time_s in (0, 0.5, 1):
        parts = splitter.parts(with_inset(time_s))
    whole, inset, background = parts
    assert whole.bgr.shape == background.bgr.shape == (216, 384, 3)
    assert inset.view.region.x == pytest.approx(200 / 384, abs=0.01)
    assert np.ptp(background.bgr[30:100, 210:340, 0]) == 0


@pytest.mark.parametrize("shade", [0, 60])
def test_dark_bars_are_cut_off(shade):
    frame = np.maximum(picture(1), 100)
    frame[:, :48] = frame[:, -48:] = shade
    assert without_borders(frame) == Box(48, 0, 336, 216)


def test_a_title_on_black_is_no_black_frame():
    frame = np.full((216, 384, 3), 4, np.uint8)
    assert is_black(frame)
    frame[100:110, 100:280] = 255
    assert not is_black(frame)
