import sys

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from uraft_jax.errors import UraftError
from uraft_jax.tasks.superres.perceptual import compute_resnet_features, load_resnet


@pytest.fixture(scope="module")
def tensors():
    """ResNet-18's first two stages in timm's layout, narrow and random."""
    rng, arrays = np.random.default_rng(0), {}
    layers = [("conv1", "bn1", (4, 3, 7, 7)), ("layer2.0.downsample.0", "layer2.0.downsample.1", (4, 4, 1, 1))]
    for stage, block, index in np.ndindex(2, 2, 2):
        name = f"layer{stage + 1}.{block}"
        layers.append((f"{name}.conv{index + 1}", f"{name}.bn{index + 1}", (4, 4, 3, 3)))
    for conv, norm, shape in layers:
        arrays[f"{conv}.weight"] = rng.normal(0, 0.2, shape)
        arrays |= {f"{norm}.{suffix}": rng.uniform(0.5, 1.5, 4) for suffix in ("weight", "bias", "running_var")}
        arrays[f"{norm}.running_mean"] = rng.normal(0, 0.3, 4)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def compute_reference_features(tensors, image):
    def extract_windows(planes, size, stride):
        padded = np.pad(planes, ((0, 0), (size // 2,) * 2, (size // 2,) * 2))
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def apply_conv_norm(planes, conv, norm, stride):
        kernel = tensors[f"{conv}.weight"]
        suffixes = ("running_mean", "running_var", "weight", "bias")
        mean, variance, weight, bias = (tensors[f"{norm}.{suffix}"][:, None, None] for suffix in suffixes)
        planes = np.einsum("iyxrc,oirc->oyx", extract_windows(planes, kernel.shape[-1], stride), kernel)
        return (planes - mean) / np.sqrt(variance + 1e-5) * weight + bias

    planes = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    planes = extract_windows(apply_conv_norm(planes, "conv1", "bn1", 2).clip(0), 3, 2).max((-1, -2))
    for name, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        hidden = apply_conv_norm(planes, f"{name}.conv1", f"{name}.bn1", stride).clip(0)
        skip = (
            apply_conv_norm(planes, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride == 2 else planes
        )
        planes = (skip + apply_conv_norm(hidden, f"{name}.conv2", f"{name}.bn2", 1)).clip(0)
    return planes.transpose(1, 2, 0)


def test_features_match_a_numpy_reference(tensors, tmp_path):
    save_file(tensors, tmp_path / "resnet.safetensors")
    image = np.random.default_rng(1).random((32, 24, 3), np.float32)
    loaded_tensors = load_resnet(str(tmp_path / "resnet.safetensors"))
    features = jax.jit(lambda images: compute_resnet_features(loaded_tensors, images))(image[None])
    np.testing.assert_allclose(features[0], compute_reference_features(tensors, image), rtol=1e-3, atol=1e-3)


def test_weights_of_another_model_are_rejected(tmp_path):
    save_file({"x": np.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(UraftError, match="not a ResNet-18"):
        load_resnet(str(tmp_path / "other.safetensors"))


def test_missing_hub_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UraftError, match=r"pip install 'uraft-jax\[superres\]'"):
        load_resnet("timm/resnet18.a1_in1k")
