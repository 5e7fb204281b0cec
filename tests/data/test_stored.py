"""Crops, augmentation and held-out data, on pairs held in memory."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.data.augment import Augment, Orientation, OrientationAugment
from uraft_jax.data.pairs import Pair
from uraft_jax.data.stored import StoredPairs
from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex

NO_AUGMENTATION = Augment(flips=False, rotations=False, brightness=0)


@dataclass(frozen=True)
class InMemory(StoredPairs):
    stored_pairs: tuple

    def pairs(self):
        return self.stored_pairs


def make_indexed_pairs(count, height=20, width=30):
    """Make pairs whose ground truth encodes a crop's origin: u = x + 100 * the pair's index, and v = y."""
    y, x = np.indices((height, width), np.float32)
    return tuple(Pair(f"pair {index}", x, y, np.stack([x + 100 * index, y], -1)) for index in range(count))


def load_flows(source, count, validation=False):
    loader = source.open()
    return np.stack([loader.load(SampleIndex(0, position, validation))["flow"] for position in range(count)])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.booleans(), st.integers(0, 3), *[st.integers(0, 6)] * 4)
def test_transformed_flow_displaces_the_transformed_particle(mirrored, rotation_count, x, y, next_x, next_y):
    a, b, flow = np.zeros((7, 7)), np.zeros((7, 7)), np.zeros((7, 7, 2))
    a[y, x], b[next_y, next_x], flow[y, x] = 1, 1, (next_x - x, next_y - y)
    orientation = Orientation(mirrored, rotation_count)
    (start,), (end,) = np.argwhere(orientation.transform_image(a)), np.argwhere(orientation.transform_image(b))
    np.testing.assert_array_equal(orientation.transform_flow(flow)[tuple(start)], (end - start)[::-1])


@pytest.mark.parametrize(
    ("flips", "rotations", "expected"),
    [
        (False, False, {(1, 2)}),
        (True, False, {(1, 2), (-1, 2), (1, -2), (-1, -2)}),
        (False, True, {(1, 2), (2, -1), (-1, -2), (-2, 1)}),
    ],
)
def test_each_option_enables_its_own_symmetries(flips, rotations, expected):
    rng, vector = np.random.default_rng(0), np.array([[[1, 2]]])
    assert {
        tuple(OrientationAugment(flips, rotations).sample_orientation(rng).transform_flow(vector).flat)
        for _ in range(60)
    } == expected


def test_augmented_frames_are_consistent_with_their_flow():
    a = np.random.default_rng(0).integers(0, 4096, (40, 40), np.uint16)
    pair = Pair("shifted", a, np.roll(a, (1, 3), (0, 1)), np.ones((40, 40, 2), np.float32) * (3, 1))
    loader, displacements, means = InMemory((pair,), size=12, margin=2).open(), set(), []
    for position in range(60):
        sample = loader.load(SampleIndex(0, position))
        u, v = sample["flow"][0, 0].astype(int)
        displaced = np.roll(sample["frame_a"], (v, u), (0, 1))
        np.testing.assert_array_equal(displaced[3:-3, 3:-3], sample["frame_b"][3:-3, 3:-3])
        displacements.add((u, v))
        means.append(sample["frame_a"].mean())
    assert len(displacements) == 8
    assert sample["frame_a"].shape == (16, 16, 1)
    assert 0.35 < min(means) < 0.44 < 0.55 < max(means) < 0.65  # 0.5, times 0.8 to 1.2


def test_each_epoch_reads_every_training_pair_once_and_no_held_out_pair():
    source = InMemory(make_indexed_pairs(10), size=8, augment=NO_AUGMENTATION, held_out=0.2)
    first, second = (load_flows(source, 16)[:, 0, 0, 0] // 100).reshape(2, 8)
    held_out = set(load_flows(source, 6, validation=True)[:, 0, 0, 0] // 100)
    assert held_out == {2, 7}
    assert sorted(first) == sorted(second) == sorted(set(range(10)) - held_out)
    assert list(first) != list(second)
    assert source.open().validation_size == 2 * (20 // 8) * (30 // 8)


def test_chosen_pairs_are_held_out_and_never_augmented():
    held_out = load_flows(InMemory(make_indexed_pairs(4), size=8, held_out_pairs=(3,)), 10, validation=True)
    assert (held_out[..., 0] // 100 == 3).all()
    assert (np.diff(held_out[..., 0], axis=2) == 1).all()


def test_no_training_crop_overlaps_the_held_out_region():
    source = InMemory(make_indexed_pairs(1), size=6, augment=NO_AUGMENTATION, held_out_region=(10, 8, 20, 20))
    covered = np.zeros((2, 20, 30), bool)
    for validation in (False, True):
        x, y = np.moveaxis(load_flows(source, 600, validation).astype(int), -1, 0)
        covered[int(validation), y, x] = True
    assert covered[1, 8:, 10:20].all()
    assert covered[1].sum() == 10 * 12
    np.testing.assert_array_equal(covered[0], ~covered[1])


def test_masked_pixels_and_unknown_vectors_have_zero_weight():
    (pair,) = make_indexed_pairs(1, 8, 8)
    pair.flow[2, 3] = np.nan
    sample = (
        InMemory((pair._replace(mask=np.eye(8, dtype=bool)),), size=8, augment=NO_AUGMENTATION)
        .open()
        .load(SampleIndex(0, 0))
    )
    assert sample["mask"].sum() == 64 - 8 - 1
    assert sample["mask"][2, 3] == sample["mask"][5, 5] == 0
    assert np.isfinite(sample["flow"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 20, "margin": 1}, r"pair \d: a crop of 22 pixels .* does not fit in its 30 x 20"),
        ({"held_out_pairs": (2,)}, "must lie between 0 and 1"),
        ({"held_out_pairs": (0, 1)}, "leave one record for training"),
        ({"held_out_region": (0, 0, 31, 20)}, "not a box in 30 x 20"),
        ({"held_out_region": (0, 0, 4, 20)}, "does not fit in the held-out region"),
        ({"held_out_region": (0, 0, 28, 20)}, "does not fit in the training region"),
    ],
)
def test_invalid_crop_settings_are_rejected_on_opening(options, message):
    with pytest.raises(UraftError, match=message):
        InMemory(make_indexed_pairs(2), **{"size": 8} | options).open()
