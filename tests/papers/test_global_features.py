import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.fingerprint import lsh
from cbcdmon.fingerprint.dct import dct_distance, dct_hash
from cbcdmon.fingerprint.wasf import Wasf


def gray(seed, time_s=1.0):
    return cv2.cvtColor(Footage(seed).frame(time_s), cv2.COLOR_BGR2GRAY)


def sound(seed, kind="music"):
    return Footage(seed, kind).samples(0, 7)[::4]


def test_dct_hash_follows_the_paper_block_by_block():
    image = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    blocks = [
        np.abs(cv2.dct(image[y : y + 8, x : x + 8].astype(float)))
        for y in range(0, 64, 8)
        for x in range(0, 64, 8)
    ]
    expected = []
    for band in range(4):
        energy = [round(8 * sum(b[u, band - u] for u in range(band + 1))) for b in blocks]
        expected.append(sum((energy[j] >= energy[(j + 1) % 64]) << j for j in range(64)))
    assert dct_hash(image).tolist() == expected


def test_dct_hash_survives_gamma_and_blur_and_tells_scenes_apart():
    altered = cv2.GaussianBlur((255 * (gray(1) / 255) ** 0.6).astype(np.uint8), (0, 0), 1.5)
    original, copy, other = dct_hash(gray(1)), dct_hash(altered), dct_hash(gray(2))
    assert dct_distance(original, copy) < 35
    assert dct_distance(original, other) > 95
    assert (lsh.dct_keys(original) == lsh.dct_keys(copy)).any()
    assert not (lsh.dct_keys(original) == lsh.dct_keys(other)).any()


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.integers(0, 56000), max_size=12), st.sampled_from([0.2, 1.0, 5.0]))
def test_wasf_does_not_depend_on_chunk_sizes(cuts, step_s):
    whole, wasf = Wasf(step_s).feed(sound(1)), Wasf(step_s)
    parts = [wasf.feed(chunk) for chunk in np.split(sound(1), sorted(cuts))]
    assert whole.start_s == pytest.approx(np.arange(0, 3.01, step_s))
    assert np.concatenate([part.start_s for part in parts]) == pytest.approx(whole.start_s)
    assert np.concatenate([p.vectors for p in parts]) == pytest.approx(whole.vectors, abs=1e-4)


@pytest.mark.parametrize("kind", ["music", "speech"])
def test_wasf_ignores_level_and_tells_sounds_apart(kind):
    original = Wasf().feed(sound(1, kind)).vectors
    quiet = Wasf().feed(sound(1, kind) * 0.2).vectors
    assert (original * quiet).sum(axis=1).min() > 0.95
    assert (original @ Wasf().feed(sound(2, kind)).vectors.T).max() < 0.6
    assert np.bitwise_count(lsh.wasf_code(original) ^ lsh.wasf_code(quiet)).max() < 8


@pytest.mark.parametrize("level", [0, 0.3])
@pytest.mark.parametrize("pitch_hz", [440, 1000])
def test_wasf_leaves_out_silence_and_tone(level, pitch_hz):
    tone = level * np.sin(2 * np.pi * pitch_hz * np.arange(48000) / 8000)
    assert len(Wasf().feed(tone.astype(np.float32)).start_s) == 0


@pytest.mark.parametrize("bits", [16, 9])
def test_keys_carry_their_table_number(bits):
    for keys in (
        lsh.wasf_keys(Wasf().feed(sound(1)).vectors, bits),
        lsh.dct_keys(dct_hash(gray(1)), bits),
    ):
        assert keys.dtype == np.uint32
        assert (keys >> 16 == np.arange(16)).all()
        assert (keys & 0xFFFF).max() < 2**bits
