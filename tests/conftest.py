import os
from types import SimpleNamespace

import pytest
from PIL import Image

# Before JAX is imported, and inherited by subprocesses: the tests mean the same on a machine with a GPU.
# Those marked `gpu` use a process of their own.
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(autouse=True, scope="session")
def private_cache_directory(tmp_path_factory):
    """Keep the commands under test out of the user's compilation cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def require_renderer():
    """Skip the test where MuJoCo cannot render."""
    from uraft_jax.errors import UraftError
    from uraft_jax.tasks.rope.simulator import open_rendered_rope

    try:
        with open_rendered_rope():
            pass
    except UraftError as error:
        pytest.skip(str(error))


@pytest.fixture
def echo(monkeypatch, tmp_path):
    """Replace every model by `tests.echo`, in an empty working directory. `calls` lists the batches launched."""
    from tests.echo import ECHO
    from uraft_jax.inference.program import DeviceProgram

    recorder, launch = SimpleNamespace(calls=[]), DeviceProgram.__call__

    def record_and_launch(program, shared, pairs, **options):
        recorder.calls.append(pairs)
        return launch(program, shared, pairs, **options)

    monkeypatch.setattr("uraft_jax.pipeline.plan.get_cached_estimator", lambda *_: ECHO)
    monkeypatch.setattr(DeviceProgram, "__call__", record_and_launch)
    monkeypatch.chdir(tmp_path)
    return recorder


@pytest.fixture
def write_frames(tmp_path):
    """A function that writes frames to a directory, as img_1.png onwards or as 001a.png, 001b.png onwards."""

    def write_images(frames, directory="frames", double=False):
        (tmp_path / directory).mkdir(exist_ok=True)
        for index, frame in enumerate(frames):
            name = f"{index // 2 + 1:03}{'ab'[index % 2]}.png" if double else f"img_{index + 1}.png"
            Image.fromarray(frame).save(tmp_path / directory / name)
        return tmp_path / directory

    return write_images
