import pytest

from uraft_jax.tasks.rope.simulator import open_rendered_rope


@pytest.fixture
def rope(require_renderer):
    with open_rendered_rope() as rope:
        yield rope
