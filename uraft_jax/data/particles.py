"""Sample tracer particles in a light sheet and render their images."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from uraft_jax.data.random_scalars import Range, ScalarSampler
from uraft_jax.ops.fusion import fusion_barrier
from uraft_jax.ops.sampling import compute_linear_weights, interpolate_mirrored

_MAX_MATMUL_PIXELS = 160 * 160  # accelerators render frames up to this size as one matrix product


@dataclass(frozen=True)
class Particles:
    """The particle settings. Each range is sampled once per pair."""

    density: Range = (0.004, 0.2)
    """Particles per pixel. Sampling favours the geometric mean and above."""
    diameter: Range = (1.0, 7.0)
    """In pixels, at 1/e^2 of the peak. Sampling favours the geometric mean."""
    diameter_spread: Range = (0.0, 0.3)
    """Half the relative range of the diameters within a pair."""
    brightness: Range = (0.25, 1.0)
    """The peak intensity of a particle at the centre of the sheet, where 1 saturates."""
    sheet_depth: Range = (0.0, 1.8)
    """The maximum distance of particles from the centre of the sheet. At depth z the illumination is exp(-z^2)."""
    out_of_plane: Range = (0.0, 0.8)
    """The typical out-of-plane displacement, in the same unit. Sampling favours small values."""
    unpaired: Range = (0.0, 0.3)
    """The fraction of particles that appear in one frame only. Sampling favours small values."""

    @property
    def radius(self) -> int:
        """The distance in pixels beyond which the largest particle falls below 0.1% of its peak."""
        return math.ceil(0.93 * self.diameter[1] * (1 + self.diameter_spread[1]))


def render_particles(
    x: Array, y: Array, diameter: Array, peak: Array, height: int, width: int, radius: int
) -> Array:
    """Render a sum of Gaussian particle images. The algorithm depends on the lowering platform.

    Args:
        x: (particles,) column coordinates in pixels.
        y: (particles,) row coordinates in pixels.
        diameter: (particles,) diameters in pixels, at 1/e^2 of the peak.
        peak: (particles,) peak intensities. On a CPU, trailing zeros are skipped.
        height: The frame height in pixels.
        width: The frame width in pixels.
        radius: The distance in pixels beyond which a particle's image may be truncated.

    Returns:
        (height, width) intensities.
    """

    def compute_profile(centre: Array, pixels: Array) -> Array:
        # The clamp avoids denormal products, which are slow.
        return jnp.exp(-jnp.minimum(8 * jnp.square((pixels - centre[:, None]) / diameter[:, None]), 30))

    def compute_patches() -> tuple[Array, ...]:
        patch_height, patch_width = min(2 * radius, height), min(2 * radius, width)
        top = jnp.clip(jnp.ceil(y) - radius, 0, height - patch_height).astype(jnp.int32)
        left = jnp.clip(jnp.ceil(x) - radius, 0, width - patch_width).astype(jnp.int32)
        rows = peak[:, None] * compute_profile(y, top[:, None] + jnp.arange(patch_height))
        columns = compute_profile(x, left[:, None] + jnp.arange(patch_width))
        return jnp.zeros((height, width)), top, left, rows, columns

    def render_on_accelerator() -> Array:
        if height * width > _MAX_MATMUL_PIXELS:
            return _scatter_patches(*compute_patches())
        rows = peak[:, None] * compute_profile(y, jnp.arange(height))
        columns = compute_profile(x, jnp.arange(width))
        return jnp.matmul(rows.T, columns, precision="highest")

    active_count = jnp.where(peak != 0, jnp.arange(len(peak)) + 1, 0).max(initial=0)
    return lax.platform_dependent(
        cpu=lambda: _add_patches_sequentially(active_count, *compute_patches()), default=render_on_accelerator
    )


def _scatter_patches(frame: Array, top: Array, left: Array, rows: Array, columns: Array) -> Array:
    """Add to `frame`, at each particle's `top` and `left`, the outer product of its `rows` and `columns`."""
    layout = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return lax.scatter_add(frame, jnp.stack([top, left], -1), rows[:, :, None] * columns[:, None, :], layout)


@sequential_vmap  # vmap would convert each dynamic update back to a scatter
def _add_patches_sequentially(count: Array, frame: Array, *particles: Array) -> Array:
    """Add the first `count` patches in a loop. On a CPU this is faster than a scatter, and stores no patches."""

    def add_patch(index: Array, frame: Array) -> Array:
        top, left, row, column = (
            lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
            for array in particles
        )
        patch = row[:, None] * column
        patch += lax.dynamic_slice(frame, (top, left), patch.shape, allow_negative_indices=False)
        return lax.dynamic_update_slice(frame, patch, (top, left), allow_negative_indices=False)

    return lax.fori_loop(0, count, add_patch, frame)


def render_pair(key: Array, particles: Particles, flow: Array, seeding: Array, border: int) -> Array:
    """Sample particles, displace them by `flow` and render both frames.

    Args:
        key: The random key.
        particles: The settings.
        flow: (y + 2 * border, x + 2 * border, 2) displacement in pixels, at the midpoint.
        seeding: (y + 2 * border, x + 2 * border) relative particle density, from 0 to 1.
        border: The halo in pixels around the frames, from which particles can enter.

    Returns:
        (2, y, x) intensities of frames A and B, where 1 saturates.
    """
    sampler_key, particle_key = jax.random.split(key)
    sampler = ScalarSampler(sampler_key)
    rows, columns = seeding.shape
    particle_count = math.ceil(particles.density[1] * (rows - 1) * (columns - 1))
    uniforms = jax.random.uniform(particle_key, (7, particle_count))
    x, y, seeding_threshold, size_quantile, depth, depth_change, loss_quantile = uniforms
    x, y = fusion_barrier((x * (columns - 1), y * (rows - 1)))
    fields = flow[..., 0], flow[..., 1], seeding
    # The last row and column replace a mirrored halo, whose copy would cost more than these few lookups.
    u, v, local_density = fusion_barrier(
        [
            interpolate_mirrored(array[None, ..., None], x[None], y[None], compute_linear_weights)[0, :, 0]
            for array in fields
        ]
    )

    low, high = particles.density
    density_fraction = (low / high) ** (1 - jnp.sqrt(sampler.uniform()))
    is_present = jnp.arange(particle_count) < particle_count * density_fraction
    is_present &= seeding_threshold < local_density
    diameter = jnp.sqrt(sampler.log_uniform(*particles.diameter) * sampler.log_uniform(*particles.diameter))
    diameter *= 1 + sampler.uniform(*particles.diameter_spread) * (2 * size_quantile - 1)
    depth = sampler.uniform(*particles.sheet_depth) * (2 * depth - 1)
    low, high = particles.out_of_plane
    out_of_plane = low + (high - low) * sampler.bernoulli(0.45) * sampler.uniform() ** 2
    depth_change = out_of_plane * (sampler.uniform(-1, 1) + 2 * depth_change - 1)
    low, high = particles.unpaired
    unpaired = low + (high - low) * sampler.uniform() ** 4
    peak = is_present * sampler.uniform(*particles.brightness)

    def render_frame(time: float) -> Array:
        in_sheet = (loss_quantile if time < 0 else 1 - loss_quantile) >= unpaired / 2
        intensity = in_sheet * peak * jnp.exp(-jnp.square(depth + time * depth_change))
        shape = rows - 2 * border, columns - 2 * border
        return render_particles(
            x + time * u - border, y + time * v - border, diameter, intensity, *shape, particles.radius
        )

    return jnp.stack([render_frame(-0.5), render_frame(0.5)])
