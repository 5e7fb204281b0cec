"""An argument parser that reports usage errors in one line, like the package's other errors."""

import argparse
from typing import Any, NoReturn

from uraft_jax.errors import UraftError


class UsageError(UraftError):
    """The command line cannot be parsed."""


class Parser(argparse.ArgumentParser):
    """Raises `UsageError` instead of exiting. Subparsers inherit the class, so an error names their own help."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
