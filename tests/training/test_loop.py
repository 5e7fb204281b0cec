"""The trainer on one device, on a regression task that is unrelated to PIV."""

import errno
import json
import signal
import sys
from dataclasses import replace
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from uraft_jax.errors import UraftError
from uraft_jax.models.weights import load_weights, save_weights
from uraft_jax.training.checkpoints import CheckpointStore
from uraft_jax.training.loop import train
from uraft_jax.training.records import read_metrics
from uraft_jax.training.stopping import Preempted

toy = SimpleNamespace(**run_path(str(Path(__file__).with_name("toy.py"))))
create_config, get_column = toy.create_config, toy.get_column


def test_finds_the_slopes_and_logs_the_last_step(tmp_path):
    run = train(create_config("cosine", steps=205, log_every=100), tmp_path)
    weights = load_weights(run.weights)
    np.testing.assert_allclose(weights.params["slopes"], toy.SLOPES, atol=0.03)
    assert run.state.variables.params["power"]["level"] == pytest.approx(toy.SLOPES @ toy.SLOPES, rel=0.25)
    assert (weights.model_config, weights.provenance["step"]) == ({"kind": "line"}, 205)
    assert get_column(run.history, "step") == [100, 200, 205]
    assert json.loads((tmp_path / "config.json").read_text())["train"]["steps"] == 205


def test_a_resumed_run_equals_an_uninterrupted_one_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"stored": True, "steps_per_epoch": 3, "validation_samples": 8, "checkpoint_every": 2}
    uninterrupted = train(create_config("plateau", **settings), "uninterrupted")
    train(create_config("plateau", steps=5, **settings), "resumed")
    with (tmp_path / "resumed" / "metrics.jsonl").open("a") as file:  # as a killed run leaves it
        file.write('{"step": 6, "loss": 1.0}\n{"step": 7, "lo')
    resumed = train(create_config("plateau", **settings), "resumed")

    jax.tree.map(np.testing.assert_array_equal, uninterrupted.state, resumed.state)
    assert uninterrupted.weights.read_bytes() == resumed.weights.read_bytes()
    assert get_column(resumed.history, "step") == list(range(1, 11))
    assert get_column(resumed.history, "loss") == get_column(uninterrupted.history, "loss")
    assert get_column(uninterrupted.history, "learning_rate") == pytest.approx([0.1] * 6 + [0.02] * 3 + [0.004])
    assert train(create_config("plateau", **settings), "resumed").history == resumed.history


def test_resuming_as_another_run_is_refused(tmp_path, monkeypatch):
    train(config := create_config(steps=2, stored=True), tmp_path)
    with pytest.raises(UraftError, match=r"optimizer\.method was 'adam' and is now 'muon'"):
        train(replace(config, optimizer=replace(config.optimizer, method="muon")), tmp_path)
    with pytest.raises(UraftError, match=r"train\.seed was 0 and is now 1"):
        train(create_config(steps=2, stored=True, seed=1), tmp_path)
    monkeypatch.setattr(toy.TableLoader, "contents", "51 rows")
    with pytest.raises(UraftError, match="source_contents was '50 rows' and is now '51 rows'"):
        train(config, tmp_path)
    with pytest.raises(UraftError, match=r"noise was 0\.1 and is now 0\.2"):
        train(replace(create_config(), noise=0.2), tmp_path)
    with pytest.raises(UraftError, match=r"at step 2, past train\.steps = 1"):
        train(create_config(steps=1), tmp_path)


def test_a_run_that_ends_while_it_writes_its_first_checkpoint_starts_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointStore, "save", lambda *arguments: sys.exit())
        with pytest.raises(SystemExit):
            train(create_config(steps=2), tmp_path)
    assert get_column(train(create_config(steps=2), tmp_path).history, "step") == [1, 2]


def test_a_seed_that_jax_would_truncate_is_refused():
    with pytest.raises(UraftError, match="seed must be below 4294967296"):
        create_config(seed=2**32)


def test_a_non_finite_step_changes_nothing(tmp_path):
    before = train(create_config(steps=2), tmp_path / "before").state
    after = train(replace(create_config(steps=3), poisoned_steps=(2, 3)), tmp_path / "after")
    jax.tree.map(np.testing.assert_array_equal, before.variables, after.state.variables)
    jax.tree.map(np.testing.assert_array_equal, before.optimizers, after.state.optimizers)
    assert get_column(after.history, "skipped_steps") == [0, 0, 1]
    assert np.isnan(after.history[-1]["loss"])
    assert "NaN" not in (tmp_path / "after" / "metrics.jsonl").read_text()


def test_validation_counts_each_sample_once_whatever_the_batch_size(tmp_path):
    batched = train(create_config(steps=1, validation_samples=13, batch_size=8), tmp_path / "8")
    single_batch = train(create_config(steps=1, validation_samples=13, batch_size=13), tmp_path / "13")
    assert batched.history[0]["validation/x"] == pytest.approx(single_batch.images["x"][..., 0].mean(), abs=1e-6)
    assert single_batch.history[0]["validation/x"] != pytest.approx(single_batch.history[0]["x"], abs=1e-3)


def test_init_from_needs_every_parameter_unless_init_partial_is_set(tmp_path):
    path = tmp_path / "slopes.safetensors"
    save_weights(path, {"slopes": toy.SLOPES.astype(np.float32)}, {"kind": "line"})
    with pytest.raises(UraftError, match=r"slopes\.safetensors: lacks 1 .* offset"):
        train(create_config(steps=1, init_from=str(path)), tmp_path / "run")
    config = replace(create_config(steps=1, init_from=str(path), init_partial=True), noise=0.0)
    assert train(config, tmp_path / "run").history[0]["loss"] < 1e-10


def test_the_plateau_schedule_without_validation_is_refused_before_any_work(tmp_path):
    with pytest.raises(UraftError, match=r"train\.validation_samples = 0"):
        train(create_config("plateau"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("workdir", ["new/run", "empty"])
@pytest.mark.parametrize("weights_name", ["missing.safetensors", "other.safetensors"])
def test_a_run_refused_for_its_init_from_leaves_nothing_that_it_made(tmp_path, workdir, weights_name):
    (tmp_path / "empty").mkdir()
    save_weights(tmp_path / "other.safetensors", {"other": np.zeros(2, np.float32)}, {"kind": "line"})
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UraftError, match=weights_name):
        train(create_config(init_from=str(tmp_path / weights_name)), tmp_path / workdir)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "weights.safetensors"])
def test_a_run_refused_for_another_programs_file_adds_nothing_beside_it(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UraftError, match=name):
        train(create_config(), tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_run_refused_as_its_step_is_traced_leaves_nothing(tmp_path):
    class RejectedTask(toy.Regression):
        def fit(self, *arguments):
            raise UraftError("a loss of the wrong shape")

    config = create_config()
    with pytest.raises(UraftError, match="wrong shape"):
        train(RejectedTask(config.train, config.optimizer), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_step_is_traced_once(tmp_path):
    traces = []

    class TraceCountingTask(toy.Regression):
        def fit(self, *arguments):
            traces.append(None)
            return super().fit(*arguments)

    config = create_config("plateau", steps_per_epoch=2, validation_samples=8, checkpoint_every=3)
    train(TraceCountingTask(config.train, config.optimizer), tmp_path)
    assert len(traces) == 1


def list_saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir() if path.name.isdecimal())


def test_the_latest_and_the_best_are_kept_across_a_resume(tmp_path):
    class OvershootingTask(toy.Regression):
        def fit(self, variables, x, step, keys):
            return super().fit(variables, x, step, keys)[0], variables.mutable + 1

        def validate(self, variables, x, step, keys):
            validation = super().validate(variables, x, step, keys)
            return validation._replace(metrics={"loss": jnp.full(len(x), abs(variables.mutable - 4))})

    for steps in (7, 10):
        config = create_config(steps=steps, steps_per_epoch=2, validation_samples=8, checkpoint_every=3)
        run = train(OvershootingTask(config.train, config.optimizer), tmp_path)
        assert list_saved_steps(tmp_path) == [4, steps]
        assert [load_weights(path).provenance["step"] for path in (run.best, run.weights)] == [4, steps]


def test_repeated_non_finite_steps_stop_the_run_with_the_cause(tmp_path):
    config = replace(create_config(checkpoint_every=2, max_nonfinite_steps=3), poisoned_steps=(2, 99))
    with pytest.raises(
        UraftError, match=r"at step 5, after 3 consecutive non-finite steps: the batch contains NaN"
    ):
        train(config, tmp_path)
    assert np.isfinite(load_weights(tmp_path / "weights.safetensors").params["slopes"]).all()


@pytest.mark.parametrize("phase", ["training", "validation"])
def test_sigterm_saves_the_step_that_was_reached(tmp_path, monkeypatch, phase):
    load = toy.TableLoader.load

    def load_and_signal(self, index):
        if (index.validation, index.position) == ((True, 0) if phase == "validation" else (False, 80)):
            signal.raise_signal(signal.SIGTERM)  # unlike os.kill, it has arrived when it returns
        return load(self, index)

    monkeypatch.setattr(toy.TableLoader, "load", load_and_signal)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Preempted) as preemption:
        train(create_config(stored=True, steps=100, steps_per_epoch=30, validation_samples=8), tmp_path)
    rows = read_metrics(tmp_path / "metrics.jsonl")
    assert preemption.value.code == 143
    assert list_saved_steps(tmp_path) == [preemption.value.step] == [rows[-1]["step"]] == [len(rows)]
    assert (preemption.value.step == 30) == ("validation/loss" in rows[-1]) == (phase == "validation")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_full_disk_in_a_background_save_is_an_error_and_the_run_resumes_from_before(tmp_path, monkeypatch):
    from orbax.checkpoint._src.path.atomicity import AtomicRenameTemporaryPath

    finalize = AtomicRenameTemporaryPath.finalize

    async def fail_at_step_4(self, *args, **kwargs):
        if self.get_final().name == "4":
            raise OSError(errno.ENOSPC, "No space left on device")
        await finalize(self, *args, **kwargs)

    config = create_config(steps=4, checkpoint_every=2)
    with monkeypatch.context() as patch:
        patch.setattr(AtomicRenameTemporaryPath, "finalize", fail_at_step_4)
        with pytest.raises(UraftError, match=r"checkpoints: could not write a checkpoint: .*No space left"):
            train(config, tmp_path)
    assert list_saved_steps(tmp_path) == [2]
    assert get_column(train(config, tmp_path).history, "step") == [1, 2, 3, 4]
    assert list_saved_steps(tmp_path) == [4]


def test_a_run_leaves_curves_images_and_a_trace(tmp_path):
    config = create_config(stored=True, steps=4, validation_samples=64, profile_steps=(2, 3))
    last = train(config, tmp_path).history[-1]
    assert last["validation/x"] == pytest.approx(toy.TABLE[: toy.VALIDATION_SIZE, 0].mean(), abs=1e-6)
    assert {"loss/squared", "learning_rate", "gradient_norm", "samples_per_second"} < last.keys()
    assert 0 < last["data_wait"] < 1
    (events,) = (tmp_path / "tensorboard").glob("events.out.tfevents.*")
    assert all(part in events.read_bytes() for part in (b"data_wait", b"\x89PNG"))
    assert list((tmp_path / "tensorboard").glob("plugins/profile/*/*.xplane.pb"))
