"""The project's speed targets, as speed-ups over other packages, and the reporting of their status."""

from typing import NamedTuple


class SpeedTarget(NamedTuple):
    """The required and the desired speed-up over a peer. Only a miss of `required` fails a script."""

    required: float
    goal: float

    def format_status(self, speedup: float) -> str:
        if speedup >= self.goal:
            return f"goal of {self.goal:g}x met"
        if speedup >= self.required:
            return f"required {self.required:g}x met, goal of {self.goal:g}x missed"
        return f"required {self.required:g}x MISSED"


OPENPIV_TARGET = SpeedTarget(3, 6)
DIS_TARGET = SpeedTarget(1.2, 2)
SYNTHPIX_TARGET = SpeedTarget(3, 10)
PYTORCH_GPU_TARGET = SpeedTarget(2, 3)


def format_limit_status(value: float, limit: float) -> str:
    return f"limit of {limit:g} {'met' if value < limit else 'MISSED'}"


def print_report(report: str) -> int:
    """Print `report`, and return the exit status: 1 if any status in it is MISSED, else 0."""
    print(report)
    return int("MISSED" in report)
