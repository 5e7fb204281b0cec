import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import uraft_jax
from tests.particle_images import render_batch

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_the_reference_matches_the_docstrings():
    script = runpy.run_path(str(DOCS_DIRECTORY / "update_api.py"))
    assert script["render_page"]() == script["PAGE"].read_text(encoding="utf-8"), "run docs/update_api.py"


@pytest.mark.parametrize("name", [name for name in uraft_jax.__all__ if name[0].islower()])
def test_a_public_function_documents_every_parameter_its_result_and_its_errors(name):
    function = getattr(uraft_jax, name)
    arguments, _, rest = function.__doc__.partition("Args:")[2].partition("Returns:")
    assert [each for each in inspect.signature(function).parameters if each not in arguments] == []
    assert "Raises:" in rest


@pytest.mark.slow
def test_the_examples_run(run_page, write_frames):
    write_frames(render_batch([(2, 1)], (32, 40))[:, 0], double=True)
    variables = run_page("docs/api.md")
    np.testing.assert_allclose(variables["result"].u.median(("y", "x")), [2], atol=0.05)
    np.testing.assert_allclose(variables["fields"].u[:, 2::4, 2::4], variables["result"].u, atol=1e-4)
    assert 0 < np.abs(variables["gradient"]["fit"]["gru"]["write"]["kernel"]).max() < np.inf
