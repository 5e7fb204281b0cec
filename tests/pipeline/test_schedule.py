import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uraft_jax.pipeline.schedule import Schedule, choose_schedule

MEGAPIXEL = 2**20


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        pytest.param(("cpu", 1, 4, 512**2, 100), Schedule(1, 1, 4, single_core=True), id="a pair for each core"),
        pytest.param(("cpu", 1, 64, 512**2, 100), Schedule(1, 1, 2), id="more cores than memory"),
        pytest.param(("cpu", 1, 4, 512**2, 1), Schedule(1, 1, 1), id="one pair on all cores"),
        pytest.param(("cpu", 1, 4, 3000**2, 100), Schedule(1, 1, 1), id="large frames on a CPU"),
        pytest.param(("gpu", 8, 64, MEGAPIXEL, 6400), Schedule(8, 64, 3), id="full batches"),
        pytest.param(("gpu", 1, 64, MEGAPIXEL, 3), Schedule(1, 4, 3), id="a short recording"),
        pytest.param(("tpu", 8, 64, MEGAPIXEL, 3), Schedule(3, 3, 3), id="fewer pairs than devices"),
        pytest.param(("gpu", 2, 64, 80 * MEGAPIXEL, 100), Schedule(2, 2, 1), id="large frames on GPUs"),
    ],
)
def test_schedule_suits_the_devices_and_the_frames(arguments, expected):
    assert choose_schedule(*arguments) == expected


@given(st.integers(1, 16), st.integers(16**2, 80 * MEGAPIXEL), st.integers(1, 10**6))
@settings(derandomize=True, deadline=None)
def test_batches_divide_among_the_devices_and_bound_their_memory(device_count, pixel_count, pair_count):
    schedule = choose_schedule("gpu", device_count, 8, pixel_count, pair_count)
    pairs_per_device, remainder = divmod(schedule.batch_size, schedule.device_count)
    assert remainder == 0 and schedule.device_count <= device_count
    assert pairs_per_device * pixel_count <= max(8 * MEGAPIXEL, pixel_count)
    assert 1 <= schedule.batch_size < 2 * pair_count


def test_recordings_of_any_length_need_few_programs():
    batch_sizes = {choose_schedule("gpu", 1, 8, 256**2, pair_count).batch_size for pair_count in range(1, 1000)}
    assert batch_sizes == {1, 2, 4, 8, 16, 32, 64}
