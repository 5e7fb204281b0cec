"""The network against its layer table, written out in NumPy without any of the optimisations."""

import jax
import numpy as np
import pytest
from scipy.special import expit

from uraft_jax.errors import UraftError
from uraft_jax.models.raft.network import Raft32
from uraft_jax.ops.correlation import build_correlation_pyramid, look_up_correlations

TINY = Raft32(
    encoder_widths=(4, 6),
    feature_width=7,
    hidden_width=5,
    context_width=3,
    correlation_widths=(6, 5),
    flow_widths=(4, 3),
    motion_width=6,
    head_width=4,
    radius=1,
    levels=2,
    iterations=3,
)
FRAMES = np.random.default_rng(0).random((2, 2, 7, 10, 1), np.float32)


def get_parameter_shapes(model, height=32, width=32):
    frame = jax.ShapeDtypeStruct((1, height, width, 1), np.float32)
    return jax.eval_shape(model.init, jax.random.key(0), frame, frame)


@pytest.fixture(scope="module")
def variables():
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.2, leaf.shape)), get_parameter_shapes(TINY))


def apply_relu(x):
    return np.maximum(x, 0)


def concatenate_arrays(*arrays, axis=-1):
    return np.concatenate(arrays, axis)


def convolve(x, kernel, bias):
    rows, columns = kernel.shape[:2]
    padded = np.pad(np.float64(x), [(0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (rows, columns), (1, 2))
    return np.einsum("byxcij,ijco->byxo", windows, kernel) + bias


def run_reference_encoder(params, x):
    def apply_layer(x, weights):
        x = convolve(x, **weights)
        return apply_relu((x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5))

    x = apply_layer(x, params["stem"])
    for block in params["block_0"], params["block_1"]:
        x = apply_relu(convolve(x, **block["skip"]) + apply_layer(apply_layer(x, block["first"]), block["second"]))
    return convolve(x, **params["output"])


def run_reference_gru(params, hidden, context, motion):
    """Apply three convolutions, each to all of (hidden, context, motion)."""
    kernel = {name: layer["kernel"] for name, layer in params.items()}
    from_hidden = concatenate_arrays(kernel["from_hidden"], kernel["from_reset_hidden"])
    full_kernel = concatenate_arrays(from_hidden, kernel["from_context"], kernel["from_motion"], axis=2)
    update, reset, candidate = zip(
        np.split(full_kernel, 3, -1), np.split(params["from_context"]["bias"], 3), strict=True
    )
    z = expit(convolve(concatenate_arrays(hidden, context, motion), *update))
    r = expit(convolve(concatenate_arrays(hidden, context, motion), *reset))
    return (1 - z) * hidden + z * np.tanh(convolve(concatenate_arrays(r * hidden, context, motion), *candidate))


def run_reference_motion_encoder(params, correlations, flow):
    correlation_features = apply_relu(
        convolve(apply_relu(convolve(correlations, **params["correlation_0"])), **params["correlation_1"])
    )
    flow_features = apply_relu(convolve(apply_relu(convolve(flow, **params["flow_0"])), **params["flow_1"]))
    return concatenate_arrays(
        apply_relu(convolve(concatenate_arrays(correlation_features, flow_features), **params["joined"])), flow
    )


def run_reference_network(params, frame_a, frame_b, normalisation):
    features = np.stack(
        [run_reference_encoder(params["feature_encoder"], frame) for frame in (frame_a, frame_b)], 1
    )
    if normalisation == "standardised":
        features = np.stack([(pair - pair.mean()) / pair.std() for pair in features])
    pyramid = build_correlation_pyramid(features[:, 0], features[:, 1], TINY.levels)
    hidden, context = np.split(run_reference_encoder(params["context_encoder"], frame_a), [TINY.hidden_width], -1)
    hidden, flow = np.tanh(hidden), np.zeros((*frame_a.shape[:3], 2))
    for _ in range(TINY.iterations):
        motion = run_reference_motion_encoder(
            params["motion_encoder"], jax.jit(look_up_correlations, static_argnums=2)(pyramid, flow, 1), flow
        )
        for direction in "along_x", "along_y":
            hidden = run_reference_gru(params["gru"][direction], hidden, apply_relu(context), motion)
        flow = flow + convolve(
            apply_relu(convolve(hidden, **params["head"]["hidden"])), **params["head"]["output"]
        )
        yield flow


@pytest.mark.parametrize("normalisation", ["sqrt_channels", "standardised"])
def test_every_iterate_matches_the_reference_network(variables, normalisation):
    prediction = jax.jit(TINY.clone(normalisation=normalisation).apply)(variables, *FRAMES)
    expected = run_reference_network(variables["params"], *FRAMES, normalisation)
    for iterate, flow in zip(prediction.iterates, expected, strict=True):
        np.testing.assert_allclose(iterate.flow, flow, atol=2e-5)


def test_the_default_has_the_size_of_raft32_piv():
    shapes = get_parameter_shapes(Raft32())
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 4_867_200
    gru = shapes["params"]["gru"]
    assert [gru[name]["from_motion"]["kernel"].shape[:2] for name in ("along_x", "along_y")] == [
        (1, 5),
        (5, 1),
    ]


def test_no_gradient_passes_through_the_position(variables):
    gradient = jax.jit(jax.grad(lambda v: TINY.apply(v, *FRAMES).flow.mean((0, 1, 2)).sum()))(variables)
    # This bias enters all three updates, but affects the final flow only through the last.
    np.testing.assert_allclose(gradient["params"]["head"]["output"]["bias"], 1, rtol=1e-5)


def test_black_frames_give_finite_gradients():
    model, black = TINY.clone(normalisation="standardised", iterations=1), np.zeros_like(FRAMES)
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), get_parameter_shapes(model))
    gradient = jax.jit(jax.grad(lambda v, frames: model.apply(v, *frames).flow.sum()))(zeros, black)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize(
    ("settings", "size", "message"),
    [
        ({"levels": 4}, (7, 40), "at least 8 x 8 px; got 7 x 40"),
        ({}, (1024, 1024), "1024 x 1024 px needs 4096 GiB"),
        ({"normalisation": "l2"}, (8, 8), "sqrt_channels or standardised; got 'l2'"),
        ({"iterations": 0}, (8, 8), "iterations must be at least 1; got 0"),
        ({"encoder_widths": ()}, (8, 8), "encoder_widths must list positive widths"),
    ],
)
def test_an_invalid_setting_is_rejected_with_its_cause(settings, size, message):
    with pytest.raises(UraftError, match=message):
        get_parameter_shapes(TINY.clone(**settings), *size)
