"""Simulation and rendering of the rope in MuJoCo."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from uraft_jax.errors import UraftError
from uraft_jax.tasks.rope.actions import MAX_MOVE
from uraft_jax.tasks.rope.scene import IMAGE_SIZE, LINK_LENGTH, LINK_RADIUS, VIEW_HALF_WIDTH, build_scene_xml
from uraft_jax.tasks.rope.shapes import Shape

_STEPS_PER_ACTION = 28
# The model fields that domain randomisation changes and `reset` restores.
_RANDOMISED_FIELDS = ("geom_rgba", "light_dir", "light_diffuse", "dof_damping")


class Rope:
    """The physics simulation, which requires no graphics library."""

    def __init__(self) -> None:
        self._mujoco = _import_mujoco()
        self.model = self._mujoco.MjModel.from_xml_string(build_scene_xml())
        self.data = self._mujoco.MjData(self.model)
        self._defaults = {name: getattr(self.model, name).copy() for name in _RANDOMISED_FIELDS}

    @property
    def positions(self) -> np.ndarray:
        """(LINK_COUNT, 2): the centre of each link, in metres."""
        return self.data.geom_xpos[1:, :2].copy()

    def reset(self, shape: Shape, domain_rng: np.random.Generator | None = None) -> None:
        """Set the rope to `shape`. `domain_rng` samples colours, lighting and damping; None gives the defaults."""
        for name, default in self._defaults.items():
            getattr(self.model, name)[:] = default
        if domain_rng is not None:
            self._randomise_domain(domain_rng)
        self._mujoco.mj_resetData(self.model, self.data)
        heading = shape.headings[0]
        root_position = shape.positions[0] - LINK_LENGTH / 2 * np.array([np.cos(heading), np.sin(heading)])
        self.data.qpos[:] = [*root_position, heading, *np.diff(shape.headings)]
        self._mujoco.mj_forward(self.model, self.data)

    def apply_action(self, action: np.ndarray) -> None:
        """Grip the link nearest to the pick point, displace it within the field of view, and release it."""
        positions, max_coordinate = self.positions, VIEW_HALF_WIDTH - 2 * LINK_RADIUS
        link_index = np.linalg.norm(positions - VIEW_HALF_WIDTH * action[:2], axis=1).argmin()
        target = positions[link_index] + MAX_MOVE * action[2:]
        self.data.mocap_pos[0, :2] = target.clip(-max_coordinate, max_coordinate)
        self.data.eq_active[link_index] = True
        self._mujoco.mj_step(self.model, self.data, _STEPS_PER_ACTION)
        self.data.eq_active[link_index] = False
        self.data.qvel[:] = 0
        self._mujoco.mj_kinematics(self.model, self.data)

    def _randomise_domain(self, rng: np.random.Generator) -> None:
        # Red exceeds blue on the rope and not on the table, which `segment_rope` relies on.
        self.model.geom_rgba[0, :3] = rng.uniform((0, 0, 0.2), (0.2, 0.4, 0.5))
        self.model.geom_rgba[1:, :3] = rng.uniform((0.7, 0.3, 0), (1, 0.9, 0.25))
        direction = np.append(rng.uniform(-0.7, 0.7, 2), -1)
        self.model.light_dir[0] = direction / np.linalg.norm(direction)
        self.model.light_diffuse[0] = rng.uniform(0.3, 0.7)
        self.model.dof_damping[:] *= 2 ** rng.uniform(-1, 1)


class RenderedRope(Rope):
    """The simulation with an overhead camera. Create it with `open_rendered_rope`, which also closes it."""

    def __init__(self) -> None:
        super().__init__()
        try:
            self._renderer = self._mujoco.Renderer(self.model, IMAGE_SIZE, IMAGE_SIZE, max_geom=64)
        except Exception as error:  # each graphics backend raises its own exception type
            raise _create_render_error(error) from error

    def render(self) -> np.ndarray:
        """Render an (IMAGE_SIZE, IMAGE_SIZE, 3) uint8 image, top row first."""
        self._renderer.update_scene(self.data, "overhead")
        return self._renderer.render()

    def close(self) -> None:
        """Release the graphics context."""
        self._renderer.close()


@contextmanager
def open_rendered_rope() -> Iterator[RenderedRope]:
    """Open a simulation with a renderer, and release its graphics context on exit.

    Yields:
        The simulation.

    Raises:
        UraftError: If MuJoCo is not installed or cannot render.
    """
    with closing(RenderedRope()) as rope:
        yield rope


def _import_mujoco() -> Any:
    if sys.platform == "linux":  # MuJoCo's default backend requires a display
        os.environ.setdefault("MUJOCO_GL", "egl")
    try:
        import mujoco
    except ModuleNotFoundError as error:
        raise UraftError("the rope task requires MuJoCo: pip install 'uraft-jax[rope]'") from error
    except Exception as error:  # the import loads the graphics library
        raise _create_render_error(error) from error
    return mujoco


def _create_render_error(error: Exception) -> UraftError:
    cause = " ".join(str(error).split())
    return UraftError(
        f"MuJoCo cannot render with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')} ({cause}); "
        "on Debian or Ubuntu: apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0"
    )
