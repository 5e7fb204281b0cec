from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def import_script(monkeypatch):
    """Return `import_module`, with `benchmarks/` on `sys.path` as it is when one of its scripts runs."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module
