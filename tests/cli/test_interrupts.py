import subprocess
import sys

from uraft_jax.cli.interrupts import is_interrupt

SCRIPT = """
import signal, time
from uraft_jax.cli.commands import demo
from uraft_jax.cli.main import main

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def run(args):
    Interrupted()
    for _ in range(3000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
demo.run = run
raise SystemExit(main(["demo"]))
"""


def test_ctrl_c_inside_a_finaliser_still_stops_the_command():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "uraft: interrupted\n")


def test_an_interrupt_is_detected_as_the_cause_of_another_exception():
    wrapped = SystemError("returned a result with an exception set")
    assert not is_interrupt(wrapped)
    wrapped.__cause__ = KeyboardInterrupt()
    assert is_interrupt(wrapped)
