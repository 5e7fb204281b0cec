"""Parse TOML files and `--set` overrides into the tables that `uraft_jax.config.tables` converts to dataclasses.

`kind = "file.py:Name"` names a user-defined class. Only `read_config` loads that class, so a table from any other
source, such as a weights file, cannot run code.
"""

import datetime
import tomllib
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

from uraft_jax.config.plugins import is_class_reference, load_user_class
from uraft_jax.config.tables import Table
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import check_accessible, expand_home

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Inside the package in a wheel, next to it in a checkout.
_SHIPPED_CONFIG_DIRECTORIES = (_PACKAGE_DIRECTORY / "configs", _PACKAGE_DIRECTORY.parent / "configs")


def read_config(name_or_path: str | Path, overrides: Iterable[str] = ()) -> Table:
    """Read a config, merge it into the config that it `extends`, and apply overrides.

    Args:
        name_or_path: the name of a shipped config, or the path of a TOML file.
        overrides: `section.key=value` strings, applied in order.

    Returns:
        The merged table, in which each "file.py:Name" is replaced by that class. Loading a class runs its file.

    Raises:
        UraftError: a file is missing, is invalid TOML or extends itself, or an override or class is invalid.
    """
    override_table = _load_user_classes(parse_overrides(overrides), Path())
    return _merge_tables(_read_with_bases(_find_config(str(name_or_path), Path())), override_table)


def parse_overrides(overrides: Iterable[str]) -> Table:
    """Parse `section.key=value` strings into one table.

    Args:
        overrides: each value is TOML, or an unquoted string. A later override replaces an earlier one.

    Returns:
        The nested table.

    Raises:
        UraftError: a string has no key or no `=`.
    """
    return reduce(_merge_tables, map(_parse_override, overrides), Table())


def _find_config(name_or_path: str, base_directory: Path) -> Path:
    shipped = {path.stem: path for directory in _SHIPPED_CONFIG_DIRECTORIES for path in directory.glob("*.toml")}
    if name_or_path in shipped:
        return shipped[name_or_path]
    if not (path := check_accessible(base_directory / expand_home(name_or_path))).is_file():
        raise UraftError(f"{path}: no such file or shipped config (shipped: {', '.join(sorted(shipped))})")
    return path


def _read_with_bases(path: Path, extended_by: tuple[Path, ...] = ()) -> Table:
    """Read a TOML file and merge it into the chain of configs that it `extends`."""
    if path.resolve() in extended_by:
        raise UraftError(f"{path}: extends itself")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UraftError(f"{path}: not valid TOML, which is UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UraftError(f"{path}: not valid TOML: {error}") from error
    table = _load_user_classes(table, path.parent)
    if "extends" not in table:
        return table
    if not isinstance(base := table.pop("extends"), str):
        raise UraftError(f"{path}: extends must be a string; got {base!r}")
    return _merge_tables(_read_with_bases(_find_config(base, path.parent), (*extended_by, path.resolve())), table)


def _load_user_classes(value: Any, base_directory: Path, key: str = "") -> Any:
    """Replace each "file.py:Name" under a `kind` or `task` key with that class."""
    if isinstance(value, dict):
        return {name: _load_user_classes(item, base_directory, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_load_user_classes(item, base_directory) for item in value]
    if key in ("kind", "task") and is_class_reference(value):
        return load_user_class(value, base_directory)
    return value


def _merge_tables(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if "kind" in base and changes.get("kind", base["kind"]) != base["kind"]:
        return changes  # the settings of one kind do not apply to another
    return base | {key: _merge_tables(base.get(key), value) for key, value in changes.items()}


def _parse_override(override: str) -> Table:
    dotted_key, separator, text = (part.strip() for part in override.partition("="))
    if not (dotted_key and separator):
        raise UraftError(f"--set {override}: expected section.key=value")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # an unquoted string
    if isinstance(value, datetime.date | datetime.time):  # no setting is a date, but a directory name may parse so
        value = text
    for key in reversed(dotted_key.split(".")):
        value = {key: value}
    return value
