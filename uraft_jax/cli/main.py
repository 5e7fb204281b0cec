"""The `uraft` command. Each module of `uraft_jax.cli.commands` is one subcommand.

A command module has a docstring (its help: a summary line, then an example), `add_arguments(parser)` and
`run(args)`, which may return an exit status. It imports large packages inside `run`, so that `--help` is fast.
"""

import gc
import os
import pkgutil
import select
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from uraft_jax import __version__
from uraft_jax.cli import commands
from uraft_jax.cli.interrupts import is_interrupt, retry_dropped_interrupts
from uraft_jax.cli.parser import Parser, UsageError
from uraft_jax.errors import UraftError

EXIT_FAILURE = 1
EXIT_USAGE = 2  # as in argparse
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as in the shell
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


def build_parser() -> Parser:
    """Build the `uraft` parser, with one subparser for each module of `uraft_jax.cli.commands`."""
    parser = Parser(
        prog="uraft",
        description="Particle image velocimetry (PIV) with neural networks.",
        epilog="Example: uraft analyze A.tif B.tif -o field.nc",
    )
    parser.add_argument("--version", action="version", version=f"uraft {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module_info in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{module_info.name}")
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(
            module_info.name.replace("_", "-"),
            help=description.partition("\n")[0],
            description=description,
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process.

    Args:
        argv: The arguments after the program name; `sys.argv[1:]` if None.

    Returns:
        The exit status: 0 or one of the `EXIT_*` constants, or the command's own status. An expected error is
        printed as one line on standard error.

    Raises:
        SystemExit: After `--help` or `--version`.
    """
    try:
        args = build_parser().parse_args(argv)
        with retry_dropped_interrupts():
            return args.run(args) or 0
    except (UraftError, OSError, MemoryError) as error:
        return _report_error(error)
    except (KeyboardInterrupt, SystemError) as error:
        if not is_interrupt(error):
            raise
        print("uraft: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED


def run_program() -> NoReturn:
    """Run `main` and exit the process with its status. This is the entry point of the console script."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # full collections during the imports cost a tenth of a command
    try:
        try:
            status = main()
        finally:
            # Also after --help: a flush that fails at interpreter shutdown would print the exception.
            print(end="", flush=True)
    except OSError as error:
        os._exit(_report_error(error))
    if status in (EXIT_INTERRUPTED, EXIT_BROKEN_PIPE):
        # The command has cleaned up. A normal exit would wait for XLA's compilation, up to a minute or more.
        os._exit(status)
    sys.exit(status)


def _report_error(error: Exception) -> int:
    """Print `error` as one line on standard error, and return the exit status."""
    if isinstance(error, BrokenPipeError) and _is_output_pipe_closed():
        return EXIT_BROKEN_PIPE
    print(f"uraft: error: {' '.join(_format_error(error).splitlines())}", file=sys.stderr)
    return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE


def _is_output_pipe_closed() -> bool:
    """Return whether the reader of standard output or standard error has closed its pipe, as `head` does.

    Any other broken pipe, such as a connection to a storage bucket, is a failure.
    """
    if sys.platform == "win32":  # Windows cannot poll a pipe
        return True
    poller = select.poll()
    for descriptor in (1, 2):
        poller.register(descriptor, select.POLLERR)
    return bool(poller.poll(0))


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)
