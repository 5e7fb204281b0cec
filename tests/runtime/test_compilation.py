import os
import stat
import subprocess
import sys

SCRIPT = (
    "import jax; from uraft_jax.runtime.compilation import enable_compilation_cache;"
    "enable_compilation_cache(); jax.jit(lambda x: 2 * x)(1.0)"
)


def run_script(script=SCRIPT, **variables):
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment = inherited | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"} | variables
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_programs_are_cached_in_a_directory_private_to_the_user(tmp_path):
    run_script(XDG_CACHE_HOME=str(tmp_path))
    (directory,) = (tmp_path / "uraft").glob("jax-*-cores")
    assert any(directory.iterdir())
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700


def test_jaxs_own_setting_takes_precedence(tmp_path):
    run_script(XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR=str(tmp_path / "chosen"))
    assert [path.name for path in tmp_path.iterdir()] == ["chosen"]


CALLBACK_SCRIPT = """
import threading, time, jax
from uraft_jax.runtime.compilation import enable_compilation_cache, run_during_compilation

enable_compilation_cache()
double, threads = jax.jit(lambda x: 2 * x), []
for program in (double, double):  # the second call loads nothing
    with run_during_compilation(lambda: (time.sleep(0.3), threads.append(threading.current_thread()))):
        program(1.0)
    assert len(threads) == 1 and threads[0] is not threading.main_thread()
jax.jit(lambda x: 3 * x)(1.0)
assert len(threads) == 1
"""


def test_the_callback_runs_in_a_thread_during_compilation_and_is_awaited(tmp_path):
    run_script(CALLBACK_SCRIPT, XDG_CACHE_HOME=str(tmp_path))
