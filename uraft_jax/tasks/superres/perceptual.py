"""Features of a pretrained ResNet-18, for the perceptual loss. Weights are in timm's layout."""

from collections.abc import Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

from uraft_jax.errors import UraftError
from uraft_jax.models.weights import decode_tensors

Tensors = Mapping[str, np.ndarray]
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_resnet(name_or_path: str) -> Tensors:
    """Load the weights of a ResNet-18.

    Args:
        name_or_path: A `.safetensors` file, or a model on the Hugging Face hub, which is downloaded once.

    Returns:
        The tensors, by their names in timm.

    Raises:
        UraftError: If the download fails, or the tensors are not those of a ResNet-18.
    """
    path = Path(name_or_path if name_or_path.endswith(".safetensors") else _download_weights(name_or_path))
    tensors = decode_tensors(path, path.read_bytes())
    if "layer2.1.bn2.weight" not in tensors or "layer1.0.conv3.weight" in tensors:
        raise UraftError(f"{name_or_path}: not a ResNet-18 in timm's layout, which loss.features requires")
    return tensors


def compute_resnet_features(tensors: Tensors, images: Array, stage_count: int = 2) -> Array:
    """Run `stage_count` stages on (batch, y, x, 3) images from 0 to 1. Two give (batch, y / 8, x / 8, 128)."""

    def apply_conv_norm(features: Array, conv_name: str, norm_name: str, stride: int = 1) -> Array:
        scale = tensors[f"{norm_name}.weight"] / np.sqrt(tensors[f"{norm_name}.running_var"] + 1e-5)
        kernel = jnp.asarray(tensors[f"{conv_name}.weight"].transpose(2, 3, 1, 0) * scale)
        padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        features = lax.conv_general_dilated(features, kernel, (stride, stride), padding, dimension_numbers=layout)
        return features + (tensors[f"{norm_name}.bias"] - scale * tensors[f"{norm_name}.running_mean"])

    def apply_block(features: Array, name: str, stride: int) -> Array:
        hidden = nn.relu(apply_conv_norm(features, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            features = apply_conv_norm(features, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return nn.relu(features + apply_conv_norm(hidden, f"{name}.conv2", f"{name}.bn2"))

    standardised = (images - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_STD)
    features = nn.relu(apply_conv_norm(standardised, "conv1", "bn1", 2))
    features = nn.max_pool(features, (3, 3), (2, 2), ((1, 1), (1, 1)))
    for stage in range(1, stage_count + 1):
        features = apply_block(apply_block(features, f"layer{stage}.0", min(stage, 2)), f"layer{stage}.1", 1)
    return features


def _download_weights(name: str) -> str:
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError as error:
        raise UraftError(
            "the perceptual loss requires huggingface_hub: pip install 'uraft-jax[superres]'"
        ) from error
    try:
        return hf_hub_download(name, "model.safetensors")
    except (OSError, ValueError) as error:
        raise UraftError(
            f"{name}: the download failed ({type(error).__name__}); "
            "set loss.features to a local .safetensors file, or loss.perceptual to 0"
        ) from error
