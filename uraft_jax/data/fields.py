"""The source "fields": user-supplied flow fields, cropped on the host and seeded with particles on the device."""

from dataclasses import dataclass, field
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax import Array

from uraft_jax.config.tables import require_at_least
from uraft_jax.contracts import Batch
from uraft_jax.data.augment import OrientationAugment
from uraft_jax.data.camera import Camera
from uraft_jax.data.crops import CropLoader, Cropping, Record
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles
from uraft_jax.errors import UraftError
from uraft_jax.runtime.filesystem import expand_home

_MIN_SPEED_FRACTION = 0.25  # of max_displacement: the lower bound of the random scaling


@dataclass(frozen=True)
class Fields(Cropping):
    """Pairs rendered from stored flow fields."""

    path: str
    """A .npy, .flo, HDF5 or .mat file of one or more fields, or a directory of such files. NaN marks a solid."""
    variables: tuple[str, ...] = ()
    """In HDF5 and .mat files: the names of u and v, or of one array that holds both."""
    v_up: bool = False
    """Whether v is positive towards the first row."""
    zoom: float = 1.0
    """Pixels per cell of the stored grid."""
    max_displacement: float = 10.0
    scale: float | None = None
    """Pixels of displacement per stored unit. If None, each field is scaled so that its largest magnitude is
    uniformly distributed between 0.25 and 1 times `max_displacement`."""
    augment: OrientationAugment = field(default_factory=OrientationAugment)
    particles: Particles = field(default_factory=Particles)
    camera: Camera = field(default_factory=Camera)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, self, "zoom")
        require_at_least(0, self, "max_displacement")

    def open(self) -> CropLoader:
        """Index the fields and return a loader of their crops."""
        from uraft_jax.io.flow_files import FIELD_SUFFIXES, count_fields, list_field_files

        path = expand_home(self.path)
        files = list_field_files(path) if path.is_dir() else [path]
        locations = [(file, index) for file in files for index in range(count_fields(file, self.variables))]
        if not locations:
            raise UraftError(f"{path}: holds no flow fields ({', '.join(FIELD_SUFFIXES)})")
        return CropLoader(
            self, len(locations), lambda index: self._read_record(*locations[index]), self._augment_crop
        )

    def sample(self, key: Array, step: Array, loaded: Array) -> Batch:
        """Render one pair, without a batch axis, from the (y, x, 2) crop `loaded`."""
        flow = _FixedFlow(loaded, self.max_displacement)
        return Generator(self.size, self.margin, flow, self.particles, self.camera).sample(key, step)

    def _read_record(self, file: Path, index: int) -> Record:
        from uraft_jax.io.flow_files import MAX_VECTORS, read_flow

        name, flow = f"{file}, field {index}", read_flow(file, index, self.variables)
        if np.isnan(flow).all():
            raise UraftError(f"{name}: holds no finite vector")
        if flow[..., 0].size * self.zoom**2 > MAX_VECTORS:
            raise UraftError(
                f"{name}: data.zoom = {self.zoom} makes it exceed the limit of {MAX_VECTORS:,} vectors"
            )
        flow = _zoom_flow(flow, self.zoom) * np.array([1, -1 if self.v_up else 1], np.float32)
        max_magnitude = float(np.nanmax(np.hypot(flow[..., 0], flow[..., 1])))
        if self.scale is not None and abs(self.scale) * max_magnitude > self.max_displacement:
            raise UraftError(
                f"{name}: its maximum displacement is {abs(self.scale) * max_magnitude:.3g} px; "
                f"raise data.max_displacement from {self.max_displacement}, or lower data.scale"
            )
        factor = self.max_displacement / (max_magnitude or 1) if self.scale is None else self.scale
        return Record(name, {"flow": flow * factor})

    def _augment_crop(self, crop: Record, rng: np.random.Generator | None) -> np.ndarray:
        flow = crop.arrays["flow"]
        if rng is None:
            return flow
        speed = float(rng.uniform(_MIN_SPEED_FRACTION, 1)) if self.scale is None else 1.0
        return speed * self.augment.sample_orientation(rng).transform_flow(flow)


@dataclass(frozen=True, eq=False)
class _FixedFlow:
    """A `Flow` that returns one field, edge-padded for the particles that enter the frame."""

    flow: Array
    max_displacement: float

    def __call__(self, key: Array, height: int, width: int) -> Array:
        border = (height - len(self.flow)) // 2
        return jnp.pad(self.flow, ((border, border), (border, border), (0, 0)), "edge")


def _zoom_flow(flow: np.ndarray, zoom: float) -> np.ndarray:
    """Upsample `flow` (y, x, 2) by `zoom` with cubic splines, and its NaN mask by nearest neighbour."""
    if zoom == 1:
        return flow
    from scipy import ndimage

    def resize_plane(plane: np.ndarray, order: int) -> np.ndarray:
        return ndimage.zoom(plane, zoom, order=order, mode="nearest", grid_mode=True)

    planes = [resize_plane(np.nan_to_num(flow[..., channel]), order=3) for channel in (0, 1)]
    return np.where(resize_plane(np.isnan(flow[..., 0]), order=0)[..., None], np.nan, np.stack(planes, -1))
