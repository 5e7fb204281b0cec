import re
from dataclasses import replace

import jax
import numpy as np
import pytest

from uraft_jax.config.tables import from_table, to_table
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.generator import Generator
from uraft_jax.data.physical.bank import Bank
from uraft_jax.data.physical.mixture import Task1Flows, Task2Flows
from uraft_jax.data.physical.turbulence import Sqg
from uraft_jax.data.physical.walls import LaminarLayer
from uraft_jax.data.presets import Task1, Task2
from uraft_jax.errors import UraftError

KEYS = jax.random.split(jax.random.key(0), 24)


def test_flow_without_a_kind_is_the_random_one():
    assert from_table(Generator, {"flow": {"max_displacement": 16}}).flow == RandomFlow(16.0)


def test_setting_one_key_of_a_preset_keeps_its_others():
    source = from_table(Task2, {"flow": {"split": "test"}, "particles": {"unpaired": [0, 0]}})
    assert source.flow == Task2Flows(max_displacement=24, split="test")
    assert source.particles == replace(Task2().particles, unpaired=(0, 0))


def test_mixture_round_trips_through_a_config_table():
    parts = [{"weight": 2, "flow": {"max_displacement": 16}}, {"flow": {"kind": "sqg", "bank": {"seed": 3}}}]
    source = from_table(Generator, {"flow": {"kind": "mixture", "parts": parts}})
    assert [part.flow for part in source.flow.parts] == [RandomFlow(16.0), Sqg(bank=Bank(seed=3))]
    assert from_table(Generator, to_table(source)) == source


@pytest.mark.parametrize(
    ("flow", "key"),
    [
        ({"kind": "jet"}, "flow.kind"),
        ({"kind": "cylinder", "speed": [0.5, 2]}, "flow.speed"),
        ({"kind": "task1", "view": [0, 256]}, "flow.view"),
        ({"kind": "channel", "max_displacement": -1}, "flow.max_displacement"),
        ({"kind": "sqg", "bank": {"resolution": 100_000}}, "flow.bank.resolution"),
        ({"kind": "mixture", "parts": []}, "flow.parts"),
    ],
)
def test_invalid_setting_is_rejected_with_its_key(flow, key):
    with pytest.raises(UraftError, match=re.escape(f"data.{key} must")):
        from_table(Generator, {"flow": flow}, "data")


def test_wall_is_masked_with_zero_intensity_and_flow_and_the_free_stream_points_right():
    flow = LaminarLayer(4.0, speed=(1.0, 1.0), view=(32.0, 32.0), any_direction=False)
    pair = jax.device_get(jax.jit(Task1(size=64, flow=flow).sample)(KEYS[0], 0))
    assert pair.mask[:48].all() and not pair.mask[48:].any()
    assert not pair.flow[48:].any() and not pair.frame_a[54:].any()
    np.testing.assert_allclose(pair.flow[:8, :, 0], 4, atol=0.1)
    assert pair.frame_a[:48].max() > 200 / 255


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "flows", "limit"), [(Task1, Task1Flows, 10), (Task2, Task2Flows, 24)])
def test_presets_attain_the_papers_maximum_displacements(preset, flows, limit):
    source = preset(size=64, flow=flows(bank=Bank(32, 1, 1)))
    batch = jax.device_get(jax.jit(jax.vmap(source.sample, (0, None)))(KEYS, 0))
    assert 0.6 * limit < np.linalg.norm(batch.flow, axis=-1).max() < 1.001 * limit
    assert np.isfinite(batch.frame_a).all() and np.isfinite(batch.frame_b).all()
