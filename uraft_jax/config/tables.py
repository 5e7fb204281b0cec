"""Convert plain tables to frozen dataclasses, and back.

A field may be an int, float, bool, str, Literal, tuple, sequence, dataclass or a union of these. A field annotated
with `Registry` is pluggable: the `kind` key of its table selects the dataclass that the other keys fill.
"""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from uraft_jax.errors import UraftError

Table = dict[str, Any]

# Flax adds these fields to every module; they are not settings.
_FLAX_FIELDS = ("parent", "name")
_TYPE_NAMES = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}


@dataclasses.dataclass(frozen=True, eq=False)
class Registry:
    """Marks a pluggable field, as in `model: Annotated[Module, Registry(NETWORKS)]`."""

    classes: Mapping[str, type]
    default: str | None = None
    """The kind of a table that names none."""

    def build(self, table: Any, key_path: str) -> Any:
        """Build the component that `table` describes; `key_path` is its dotted key, for error messages."""
        settings = dict(_require_table(table, key_path))
        kind = settings.pop("kind", self.default)
        if not isinstance(kind, type):
            kind = self.classes[_convert_value(Literal[tuple(self.classes)], kind, f"{key_path}.kind")]
        return from_table(kind, settings, key_path)

    def describe(self, component: Any) -> Table:
        """Convert `component` to a table, the inverse of `build`. An unregistered class is recorded by name."""
        names = {cls: name for name, cls in self.classes.items()}
        return {"kind": names.get(type(component), type(component).__qualname__), **to_table(component)}


def from_table[Config](cls: type[Config], table: Any, key_path: str = "") -> Config:
    """Build a dataclass from a table, checking its keys and the types of its values.

    Args:
        cls: the dataclass or Flax module to build.
        table: the values of its fields, with nested tables for nested dataclasses.
        key_path: the dotted key of `table`, which prefixes the keys in error messages.

    Returns:
        The instance of `cls`.

    Raises:
        UraftError: a key is unknown or missing, a value has the wrong type, or `cls` rejects a value.
    """
    fields, prefix = _get_setting_fields(cls), f"{key_path}." if key_path else ""
    hints = get_type_hints(cls, include_extras=True)
    for key in _require_table(table, key_path):
        if key not in fields:
            suggestion = _suggest_key(key, {name: hints[name] for name in fields}, prefix)
            raise UraftError(f"unknown key {prefix}{key}; {suggestion}")
    for key, field in fields.items():
        if key not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise UraftError(f"missing key {prefix}{key}")
    values = {key: _convert_value(hints[key], value, prefix + key) for key, value in table.items()}
    try:
        return cls(**values)
    except UraftError as error:
        # A class that checks its own fields does not know which table it was built from.
        starts_with_key = str(error).partition(" ")[0] in fields
        raise UraftError(f"{prefix if starts_with_key else ''}{error}") from error


def to_table(config: Any) -> Table:
    """Convert every setting of a dataclass, defaults included, to JSON values that `from_table` reads back."""
    hints = get_type_hints(type(config), include_extras=True)
    return {
        key: _convert_to_json(getattr(config, key), _get_registry(hints[key]))
        for key in _get_setting_fields(type(config))
    }


def get_default_table(config: Any) -> Table:
    """Return the default of each setting of a dataclass and of its nested dataclasses."""
    table = {}
    for key, field in _get_setting_fields(type(config)).items():
        if dataclasses.is_dataclass(value := getattr(config, key)):
            table[key] = get_default_table(value)
        elif field.default is not dataclasses.MISSING:
            table[key] = _convert_to_json(field.default)
    return table


def require_at_least(minimum: float, config: Any, *keys: str) -> None:
    """Raise `UraftError` if any of the fields `keys` of `config` is below `minimum` or is NaN."""
    for key in keys:
        if not (value := getattr(config, key)) >= minimum:
            raise UraftError(f"{key} must be at least {minimum}; got {value}")


def require_positive(config: Any, *keys: str) -> None:
    """Raise `UraftError` if any of the fields `keys` of `config` is zero, negative or NaN."""
    for key in keys:
        if not (value := getattr(config, key)) > 0:
            raise UraftError(f"{key} must be positive; got {value}")


def _get_setting_fields(cls: Any) -> dict[str, dataclasses.Field]:
    excluded = _FLAX_FIELDS if "parent" in cls.__dataclass_fields__ else ()
    return {field.name: field for field in dataclasses.fields(cls) if field.name not in excluded}


def _suggest_key(unknown_key: str, hints: Mapping[str, Any], prefix: str) -> str:
    """Suggest a replacement for `unknown_key`, given the valid keys and their types in `hints`."""
    tables = {key: _get_setting_fields(hint) for key, hint in hints.items() if dataclasses.is_dataclass(hint)}
    nested_keys = [f"{key}.{unknown_key}" for key, fields in tables.items() if unknown_key in fields]
    if nearest := nested_keys or difflib.get_close_matches(unknown_key, hints, n=1):
        return f"the nearest valid key is {prefix}{nearest[0]}"
    return f"the valid keys here are {', '.join(hints) or 'none'}"


def _get_registry(hint: Any) -> Registry | None:
    annotations = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return next((annotation for annotation in annotations if isinstance(annotation, Registry)), None)


def _require_table(value: Any, key_path: str) -> Table:
    if not isinstance(value, dict):
        raise UraftError(f"{key_path} must be a table; got {value!r}")
    return value


def _convert_value(hint: Any, value: Any, key_path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if registry := _get_registry(hint):
        return registry.build(value, key_path)
    if origin is Union:
        return _convert_union(arguments, value, key_path)
    if origin in (tuple, Sequence):
        return _convert_tuple(arguments if origin is tuple else (*arguments, ...), value, key_path)
    if origin is Literal:
        if not any(type(value) is type(choice) and value == choice for choice in arguments):
            raise UraftError(f"{key_path} must be one of {', '.join(map(str, arguments))}; got {value!r}")
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_table(hint, value, key_path)
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not hint:
        if hint not in _TYPE_NAMES:
            raise UraftError(f"{key_path} has the type {hint}, which a config cannot express; set it from Python")
        suggestion = (
            f"; quote it, as in --set '{key_path}=\"{value}\"'" if hint is str and type(value) is int else ""
        )
        raise UraftError(f"{key_path} must be {_TYPE_NAMES[hint]}; got {value!r}{suggestion}")
    return value


def _convert_union(hints: tuple[Any, ...], value: Any, key_path: str) -> Any:
    """Convert `value` to the first type in `hints` that accepts it."""
    if NoneType in hints and value in (None, "none"):  # TOML has no null
        return None
    *first_hints, last_hint = (hint for hint in hints if hint is not NoneType)
    for hint in first_hints:
        with suppress(UraftError):
            return _convert_value(hint, value, key_path)
    return _convert_value(last_hint, value, key_path)


def _convert_tuple(hints: tuple[Any, ...], values: Any, key_path: str) -> tuple[Any, ...]:
    if not isinstance(values, list | tuple):
        raise UraftError(f"{key_path} must be a list; got {values!r}")
    if hints[-1] is Ellipsis:
        hints = hints[:1] * len(values)
    if len(values) != len(hints):
        raise UraftError(f"{key_path} must be a list of {len(hints)} values; got {values!r}")
    return tuple(_convert_value(hints[i], value, f"{key_path}[{i}]") for i, value in enumerate(values))


def _convert_to_json(value: Any, registry: Registry | None = None) -> Any:
    if registry:
        return registry.describe(value)
    if isinstance(value, tuple | list):
        return [_convert_to_json(item) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    if hasattr(value, "__qualname__"):  # a function or a type, set from Python in a user-defined class
        return value.__qualname__
    return to_table(value) if dataclasses.is_dataclass(value) else str(value)
