import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.errors import UraftError
from uraft_jax.tasks.rope.actions import sample_actions, segment_rope
from uraft_jax.tasks.rope.shapes import Shape, compute_geom_distance, create_straight_shape, sample_shape
from uraft_jax.tasks.rope.simulator import Rope
from uraft_jax.tasks.rope.transitions import Transition, transform_transition


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 24), st.tuples(st.floats(-1, 1), st.floats(-1, 1)))
def test_picked_link_moves_to_its_target_and_link_spacing_is_preserved(seed, link_index, move):
    rope, rng = Rope(), np.random.default_rng(seed)
    rope.reset(shape := sample_shape(rng), rng)
    np.testing.assert_allclose(rope.positions, shape.positions, atol=1e-9)
    initial_position = rope.positions[link_index]
    rope.apply_action(np.array([*initial_position / 0.5, *move]))
    np.testing.assert_allclose(
        rope.positions[link_index], (initial_position + 0.1 * np.array(move)).clip(-0.46, 0.46), atol=0.01
    )
    np.testing.assert_allclose(np.linalg.norm(np.diff(rope.positions, axis=0), axis=1), 0.029, atol=0.002)


def test_axial_move_translates_the_rope_and_transverse_move_bends_it():
    rope, before = Rope(), create_straight_shape(0).positions
    rope.reset(create_straight_shape(0))
    rope.apply_action(np.array([0.72, 0, 0.5, 0]))
    np.testing.assert_allclose(rope.positions - before, [[0.05, 0]] * 25, atol=0.004)
    rope.reset(create_straight_shape(0))
    rope.apply_action(np.array([0.72, 0, 0, 1]))
    assert rope.positions[-1, 1] > 0.09
    assert abs(rope.positions[:12, 1]).max() < 0.01


def test_distance_sums_over_links_and_ignores_link_order():
    line = create_straight_shape(45).positions
    assert compute_geom_distance(line + np.array([0.03, 0.04]), line) == pytest.approx(25 * 0.05)
    assert compute_geom_distance(create_straight_shape(225).positions, line) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("randomised", [False, True])
def test_sampled_picks_lie_on_the_rope_and_cover_it(rope, randomised):
    rng = np.random.default_rng(0)
    for _ in range(30):
        rope.reset(sample_shape(rng), rng if randomised else None)
        picks = 0.5 * sample_actions(rope.render(), 500, rng)[:, :2]
        distances = np.linalg.norm(picks[:, None] - rope.positions, axis=-1)
        assert distances.min(1).max() < 0.04
        assert distances.min(0).max() < 0.03


def test_domain_randomisation_changes_the_image_and_reset_restores_it(rope):
    images = []
    for domain_rng in (None, np.random.default_rng(0), None):
        rope.reset(create_straight_shape(30), domain_rng)
        images.append(rope.render().astype(int))
    assert abs(images[1] - images[0]).mean() > 5
    np.testing.assert_array_equal(images[2], images[0])


@pytest.mark.parametrize(("rotation_count", "mirrored"), [(1, False), (2, False), (0, True), (3, True)])
def test_transformed_transition_matches_simulation_of_the_transformed_shape(rope, rotation_count, mirrored):
    def simulate_transition(shape, action):
        rope.reset(shape)
        before = rope.render()
        rope.apply_action(action)
        return np.stack([before, rope.render()])

    shape = sample_shape(np.random.default_rng(3))
    action = np.array([*shape.positions[4] / 0.5, 0.9, -0.4])
    transformed = transform_transition(
        Transition(simulate_transition(shape, action), action), rotation_count, mirrored
    )
    headings, centre = shape.headings, complex(*shape.centre)
    if mirrored:
        headings, centre = np.pi - headings, -centre.conjugate()
    centre *= 1j**rotation_count
    expected = simulate_transition(
        Shape(headings + rotation_count * np.pi / 2, np.array([centre.real, centre.imag])), transformed.action
    )
    assert (segment_rope(expected) != segment_rope(transformed.images)).sum() < 0.15 * segment_rope(expected).sum()


def test_missing_mujoco_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(UraftError, match=r"pip install 'uraft-jax\[rope\]'"):
        Rope()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="EGL is the default only on Linux")
def test_missing_graphics_driver_gives_a_one_line_error(tmp_path):
    code = "import sys; from uraft_jax.cli.main import main; sys.exit(main())"
    environment = os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    command = [sys.executable, "-c", code, "rope", "collect", str(tmp_path), "--trajectories", "1"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert len(process.stderr.splitlines()) == 1, process.stderr
    assert "apt-get install libegl1" in process.stderr
