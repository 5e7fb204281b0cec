"""The schema of a field: its flag bits, and each variable's role, long name, dimension and parity in y.

Calibration, statistics, plots and exports look variables up here, so a new scalar needs only an entry in
`VARIABLES`. The derived variables follow from the components that a field has. Variable names and flag values are
stored in result files, so they never change.
"""

from collections.abc import Container
from dataclasses import dataclass
from enum import Enum, IntFlag, auto
from itertools import combinations
from typing import Any

import numpy as np


class Flag(IntFlag):
    """The reasons why a vector is missing or rejected; 0 is a valid vector."""

    MASKED = 1
    NO_PARTICLES = 2
    POOR_MATCH = 4
    OUTLIER = 8
    OUT_OF_LIMITS = 16
    FILLED = 32
    FAILED = 64


class Role(Enum):
    """How the analysis treats a variable."""

    COMPONENT = auto()
    """A component of the vector. A vector counts in statistics only if all its components are finite."""
    SCALAR = auto()
    """A quantity beside the vector, with its own mean and spectra. It may be missing where the vector is valid."""
    UNCERTAINTY = auto()
    FLAGS = auto()
    STATISTIC = auto()
    """Derived from a series of fields."""
    GRADIENT = auto()
    """Derived from the in-plane velocity gradient of one field."""


@dataclass(frozen=True)
class Dimension:
    """A physical dimension: its units before and after calibration, and the exponents that convert them."""

    pixel_units: str
    si_units: str
    length_exponent: int = 0
    time_exponent: int = 0

    def compute_scale(self, pixel_size: float, dt: float) -> float:
        """Compute the factor from `pixel_units` to `si_units`, given metres per pixel and seconds per pair."""
        return pixel_size**self.length_exponent / dt**-self.time_exponent


DIMENSIONLESS = Dimension("1", "1")
LENGTH = Dimension("px", "m", 1)
VELOCITY = Dimension("px", "m/s", 1, -1)
SQUARED_VELOCITY = Dimension("px2", "m2/s2", 2, -2)
VELOCITY_GRADIENT = Dimension("px/px", "1/s", 0, -1)
SQUARED_VELOCITY_GRADIENT = Dimension("px2/px2", "1/s2", 0, -2)
PRESSURE = Dimension("kg/m3 px2", "Pa", 2, -2)
"""A density times a squared velocity. The density is a property of the fluid, so calibration does not scale it."""


@dataclass(frozen=True)
class Variable:
    """The description of one data variable of a field."""

    long_name: str
    role: Role
    dimension: Dimension = DIMENSIONLESS
    is_signed: bool = False
    """Whether it takes both signs, so that its colour scale is centred on zero."""
    is_odd_in_y: bool = False
    """Whether it changes sign when the y axis is flipped. The x and z axes keep their directions."""
    axis: str | None = None
    """The axis of a component: "x", "y" or "z"."""

    def get_attributes(self, quantity: str) -> dict[str, Any]:
        """Return the CF attributes in a field whose `quantity` is "displacement" or "velocity"."""
        if self.role is Role.FLAGS:
            return {
                "long_name": self.long_name,
                "flag_meanings": " ".join(str(flag.name).lower() for flag in Flag),
                "flag_masks": np.array([flag.value for flag in Flag], np.uint8),
            }
        units = self.dimension.pixel_units if quantity == "displacement" else self.dimension.si_units
        return {"long_name": self.long_name, "units": units}


VARIABLES = {
    "u": Variable("component along x", Role.COMPONENT, VELOCITY, is_signed=True, axis="x"),
    "v": Variable("component along y", Role.COMPONENT, VELOCITY, is_signed=True, is_odd_in_y=True, axis="y"),
    "w": Variable("component along z", Role.COMPONENT, VELOCITY, is_signed=True, axis="z"),
    "p": Variable("pressure", Role.SCALAR, PRESSURE, is_signed=True),
    "uncertainty": Variable("one sigma of a component", Role.UNCERTAINTY, VELOCITY),
    "flags": Variable("reasons for rejection; 0 is a valid vector", Role.FLAGS),
}
"""The variables that a measured field may have. A planar measurement has neither `w` nor `p`."""

IN_PLANE_COMPONENTS = tuple(name for name, variable in VARIABLES.items() if variable.axis in ("x", "y"))
"""The components along x and y, which every field has."""


def get_pixel_attributes(name: str) -> dict[str, Any]:
    """Return the CF attributes of the variable `name` of `VARIABLES` in an uncalibrated field."""
    return VARIABLES[name].get_attributes("displacement")


def get_components(field: Container[Any]) -> tuple[str, ...]:
    """Return the names of the components that `field` has, in the order x, y, z."""
    return _get_names(field, Role.COMPONENT)


def get_scalars(field: Container[Any]) -> tuple[str, ...]:
    """Return the names of the scalars that `field` has."""
    return _get_names(field, Role.SCALAR)


def get_measured_variables(field: Container[Any]) -> tuple[str, ...]:
    """Return the names of the components and then the scalars of `field`: what is averaged and interpolated."""
    return get_components(field) + get_scalars(field)


def is_planar(field: Container[Any]) -> bool:
    """Return whether `field` has only the in-plane components."""
    return get_components(field) == IN_PLANE_COMPONENTS


def get_stress_components(field: Container[Any]) -> dict[str, tuple[str, str]]:
    """Return the two components of each Reynolds stress of `field` by name, with the normal stresses first."""
    components = get_components(field)
    pairs = [*((name, name) for name in components), *combinations(components, 2)]
    return {first + second: (first, second) for first, second in pairs}


def describe_statistics(field: Container[Any]) -> dict[str, Variable]:
    """Describe the sample count, the Reynolds stresses and the kinetic energy of the components of `field`."""
    stresses = {
        name: Variable(
            f"Reynolds stress {first}'{second}'",
            Role.STATISTIC,
            SQUARED_VELOCITY,
            is_signed=first != second,
            is_odd_in_y=VARIABLES[first].is_odd_in_y != VARIABLES[second].is_odd_in_y,
        )
        for name, (first, second) in get_stress_components(field).items()
    }
    prefix = "in-plane " if is_planar(field) else ""
    return {
        "count": Variable("valid samples", Role.STATISTIC),
        **stresses,
        "tke": Variable(f"{prefix}turbulent kinetic energy", Role.STATISTIC, SQUARED_VELOCITY),
    }


def describe_gradients(field: Container[Any]) -> dict[str, Variable]:
    """Describe the quantities derived from the in-plane velocity gradient of `field`.

    A light sheet gives no derivative along z, so a third component changes only the long names.
    """
    prefix = "" if is_planar(field) else "in-plane "
    role, dimension = Role.GRADIENT, VELOCITY_GRADIENT
    return {
        "vorticity": Variable("vorticity", role, dimension, is_signed=True, is_odd_in_y=True),
        "divergence": Variable(f"{prefix}divergence", role, dimension, is_signed=True),
        "shear_strain": Variable("shear strain rate", role, dimension, is_signed=True, is_odd_in_y=True),
        "strain_rate": Variable(f"{prefix}strain rate", role, dimension),
        "q": Variable(f"{prefix}Q criterion", role, SQUARED_VELOCITY_GRADIENT, is_signed=True),
    }


def describe_variables(field: Container[Any]) -> dict[str, Variable]:
    """Describe the measured and derived variables that `field` has.

    Args:
        field: a dataset, or any container of variable names.

    Returns:
        The descriptions by name. Variables that the schema does not know are omitted.
    """
    variables = VARIABLES | describe_statistics(field) | describe_gradients(field)
    return {name: variable for name, variable in variables.items() if name in field}


def describe_all_variables() -> dict[str, Variable]:
    """Describe every measured and derived variable that any field can have."""
    return VARIABLES | describe_statistics(VARIABLES) | describe_gradients(VARIABLES)


def _get_names(field: Container[Any], role: Role) -> tuple[str, ...]:
    return tuple(name for name, variable in VARIABLES.items() if variable.role is role and name in field)
