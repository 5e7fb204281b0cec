"""Options that several commands have in common."""

import argparse

from uraft_jax.errors import UraftError


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--pairing`, `--stride` and `--frames`, the arguments of `open_recording`."""
    group = parser.add_argument_group("image pair selection")
    group.add_argument(
        "--pairing",
        choices=["double-frame", "time-resolved", "stacked"],
        help="frame sequencing: double-frame pairs 1-2, 3-4; time-resolved pairs 1-2, 2-3; stacked has frame A "
        "above frame B in each image (default: double-frame if the file names show it, as in 001a, 001b)",
    )
    group.add_argument(
        "--stride",
        type=int,
        default=1,
        metavar="N",
        help="use every Nth time-resolved frame, or every Nth pair (default: 1)",
    )
    group.add_argument(
        "--frames", metavar="START:STOP", help="frame index range; zero-based, STOP excluded (default: all)"
    )


def add_include_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include",
        choices=["filled", "doubtful"],
        help="filled: also use interpolated vectors; doubtful: also use all rejected vectors that have a value "
        "(default: valid vectors only)",
    )


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_overrides_argument(parser: argparse._ActionsContainer, help_text: str) -> None:
    """Add the repeatable option `--set KEY=VALUE`, stored as `overrides`."""
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        dest="overrides",
        action="append",
        default=[],
        help=f"{help_text}; repeatable",
    )


def check_override_sections(overrides: list[str], *sections: str) -> None:
    """Raise `UraftError` for an override outside the config tables `sections`, which the command would ignore."""
    prefixes = tuple(f"{section}." for section in sections)
    for override in overrides:
        if not override.startswith(prefixes):
            raise UraftError(f"--set {override}: the key must start with {' or '.join(prefixes)}")


def add_smooth_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--smooth",
        type=float,
        default=0.0,
        metavar="PIXELS",
        help="standard deviation of the Gaussian smoothing of gradients (default: none)",
    )
