import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.runtime.random_keys import SampleIndex
from uraft_jax.tasks.rope import trajectories
from uraft_jax.tasks.rope.trajectories import CollectedSource, SimulatedSource, Trajectory, collect_trajectories
from uraft_jax.tasks.rope.transitions import TransitionLoader


@pytest.fixture
def data_directory(require_renderer, tmp_path, monkeypatch):
    monkeypatch.setattr(trajectories, "TRAJECTORIES_PER_SHARD", 2)
    assert collect_trajectories(SimulatedSource(3, length=2, randomise=True), tmp_path) == 3
    return tmp_path


def test_resumed_and_extended_collection_equals_a_new_simulation(data_directory):
    def raise_interrupt(completed_count):
        if completed_count == 4:
            raise KeyboardInterrupt

    source = SimulatedSource(7, length=2, randomise=True)
    with pytest.raises(KeyboardInterrupt):
        collect_trajectories(source, data_directory, raise_interrupt)
    assert collect_trajectories(source, data_directory) == 3
    assert collect_trajectories(SimulatedSource(1, length=2, randomise=True), data_directory) == 0
    np.testing.assert_equal(CollectedSource(str(data_directory)).load_trajectories(), source.load_trajectories())


def test_shard_with_the_keys_of_format_version_1_is_read(tmp_path):
    rng = np.random.default_rng(0)
    images, actions = rng.integers(256, size=(2, 3, 64, 64, 3), dtype=np.uint8), rng.uniform(-1, 1, (2, 2, 4))
    header = {"format_version": 1, "length": 2, "randomise": False, "seed": 0}
    np.savez_compressed(tmp_path / "part-00000.npz", pictures=images, actions=actions, **header)
    expected = [(images[0], actions[0]), (images[1], actions[1])]
    np.testing.assert_equal(CollectedSource(str(tmp_path)).load_trajectories(), expected)


def test_tilde_expands_to_the_home_directory(data_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(data_directory))
    assert len(CollectedSource("~").load_trajectories()) == 3


def test_collection_with_different_settings_is_rejected(data_directory):
    with pytest.raises(UraftError, match="was collected with randomise = True; got randomise = False"):
        collect_trajectories(SimulatedSource(5, length=2), data_directory)


def test_corrupt_shard_error_names_the_file(data_directory):
    shard_path = data_directory / "part-00001.npz"
    shard_path.write_bytes(shard_path.read_bytes()[:500])
    with pytest.raises(UraftError, match=r"part-00001\.npz: corrupt trajectory file; delete it"):
        CollectedSource(str(data_directory)).load_trajectories()


def test_empty_directory_error_names_the_collect_command(tmp_path):
    with pytest.raises(UraftError, match="uraft rope collect"):
        CollectedSource(str(tmp_path)).load_trajectories()


def test_transitions_match_their_actions_and_splits_have_disjoint_trajectories():
    times = [10 * index + np.arange(4) for index in range(20)]
    synthetic_trajectories = [Trajectory(time.reshape(4, 1, 1, 1), time[:3, None].repeat(4, 1)) for time in times]
    loader, indices_by_split = (
        TransitionLoader(synthetic_trajectories, symmetries=False),
        {False: set(), True: set()},
    )
    for validation, position in np.ndindex(2, 57):
        images, action = loader.load(SampleIndex(0, position, bool(validation)))
        assert images.ravel().tolist() == [action[0], action[0] + 1]
        indices_by_split[bool(validation)].add(action[0] // 10)
    assert indices_by_split == {True: {0}, False: set(range(1, 20))}
