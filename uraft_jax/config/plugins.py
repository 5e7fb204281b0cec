"""Load the user-defined classes that a config names as "file.py:Name"."""

import dataclasses
import hashlib
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible, expand_home


def is_class_reference(value: Any) -> bool:
    """Return whether `value` has the form "file.py:Name", or "file.py" with the name missing."""
    return isinstance(value, str) and (value.endswith(".py") or value.rpartition(":")[0].endswith(".py"))


def load_user_class(reference: str, base_directory: Path) -> type:
    """Import a user's Python file and return one of its classes.

    Args:
        reference: "file.py:Name". Each file runs once in a process.
        base_directory: the directory that a relative path starts from.

    Returns:
        The dataclass or Flax module `Name`.

    Raises:
        UraftError: the file or the name is missing, or the name is not a dataclass.
    """
    if reference.endswith(".py"):
        raise UraftError(f"{reference}: the class name is missing; expected {reference}:Name")
    file_name, _, name = reference.rpartition(":")
    path = base_directory / expand_home(file_name)
    if not check_accessible(path).is_file():
        raise UraftError(f"{path}: no such file, so the class {name} cannot be loaded")
    user_class = getattr(_import_file(path.resolve()), name, None)
    if user_class is None:
        raise UraftError(f"{path}: defines no {name}")
    if not (isinstance(user_class, type) and dataclasses.is_dataclass(user_class)):
        raise UraftError(f"{path}: {name} must be a dataclass or a Flax module, so that it can have settings")
    return user_class


@cache
def _import_file(path: Path) -> ModuleType:
    # Under its own name, a user's `random.py` would replace the standard library's.
    loader = SourceFileLoader(f"uraft_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}", str(path))
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    sys.modules[loader.name] = module = module_from_spec(spec)  # dataclasses look their module up there
    loader.exec_module(module)
    return module
