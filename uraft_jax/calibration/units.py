"""Parsing of quantities with units, such as "0.05mm" and "100 us"."""

import math
import re
import unicodedata
from collections.abc import Mapping

from uraft_jax.errors import UraftError

LENGTH_UNITS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
FREQUENCY_UNITS = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6}
_QUANTITY_PATTERN = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*([a-zA-Z]+)\s*")


def parse_quantity(text: str, units: Mapping[str, float], name: str) -> float:
    """Parse a positive quantity and convert it to SI units.

    Args:
        text: a number followed by a unit.
        units: the SI value of each accepted unit.
        name: the parameter's name, for error messages.

    Returns:
        The value in SI units.

    Raises:
        UraftError: if `text` has no unit of `units`, or its value is not finite and positive.
    """
    # NFKC folds the micro sign into the Greek letter, which looks the same.
    normalized = unicodedata.normalize("NFKC", str(text)).replace("\N{GREEK SMALL LETTER MU}", "u")
    match = _QUANTITY_PATTERN.fullmatch(normalized)
    if match is None or match[2] not in units:
        raise UraftError(f"{name} must be a number with a unit ({', '.join(units)}); got {text!r}")
    value = float(match[1]) * units[match[2]]
    if not 0 < value < math.inf:
        raise UraftError(f"{name} must be finite and above zero; got {text!r}")
    return value
