import inspect

import pytest

import uraft_jax


@pytest.mark.parametrize("name", [name for name in uraft_jax.__all__ if name[0].islower()])
def test_editors_can_read_the_signature_of_a_public_function(name):
    assert inspect.signature(getattr(uraft_jax, name)).parameters
