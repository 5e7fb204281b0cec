"""The MuJoCo model: a rope of 25 capsules lying on a table, seen from above. Lengths are in metres.

The links rotate about the vertical axis only, and viscous drag replaces friction on the table. With no contacts
to solve, an action takes about a millisecond, but the rope has no self-collision.
"""

import math

LINK_COUNT = 25
LINK_LENGTH = 0.03
LINK_RADIUS = 0.02
MAX_JOINT_ANGLE = 0.6
"""The largest angle between adjacent links, in radians."""
VIEW_HALF_WIDTH = 0.5
"""The image covers the table from -VIEW_HALF_WIDTH to VIEW_HALF_WIDTH along x (right) and y (up)."""
IMAGE_SIZE = 64
_CAMERA_HEIGHT = 2.0


def build_scene_xml() -> str:
    """Build the MJCF model. Equality constraint i, initially inactive, connects link i to the gripper."""
    field_of_view = 2 * math.degrees(math.atan(VIEW_HALF_WIDTH / _CAMERA_HEIGHT))
    constraints = "".join(f'<connect site1="centre{i}" site2="gripper"/>' for i in range(LINK_COUNT))
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="0.0125" gravity="0 0 0" viscosity="1.5" integrator="implicitfast">
        <flag contact="disable"/>
      </option>
      <visual>
        <global offwidth="{IMAGE_SIZE}" offheight="{IMAGE_SIZE}"/>
        <quality shadowsize="0" offsamples="0" numslices="6" numstacks="2" numquads="1"/>
        <headlight ambient="0.4 0.4 0.4" diffuse="0.2 0.2 0.2" specular="0 0 0"/>
      </visual>
      <default>
        <site group="5"/>
        <equality active="false" solref="0.06 1" solimp="0.99 0.99 0.001"/>
      </default>
      <worldbody>
        <camera name="overhead" pos="0 0 {_CAMERA_HEIGHT}" fovy="{field_of_view}"/>
        <light directional="true" castshadow="false" dir="0 0 -1" diffuse="0.5 0.5 0.5" specular="0 0 0"/>
        <geom name="table" type="plane" pos="0 0 {-LINK_RADIUS}" size="1 1 1" rgba="0.1 0.15 0.25 1"/>
        <body mocap="true"><site name="gripper"/></body>
        {"".join(map(_format_link, range(LINK_COUNT)))}{"</body>" * LINK_COUNT}
      </worldbody>
      <equality>{constraints}</equality>
    </mujoco>"""


def _format_link(index: int) -> str:
    """Format the XML of one link. Its <body> stays open, so that the next link nests inside it."""
    root_joints = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint axis="0 0 1"/>'
    hinge = f'<joint axis="0 0 1" range="{-MAX_JOINT_ANGLE} {MAX_JOINT_ANGLE}" damping="2e-3" armature="2e-5"/>'
    return f"""
    <body pos="{LINK_LENGTH if index else 0} 0 0">{hinge if index else root_joints}
      <geom type="capsule" fromto="0 0 0 {LINK_LENGTH} 0 0" size="{LINK_RADIUS}" mass="0.01" rgba="1 0.6 0.1 1"/>
      <site name="centre{index}" pos="{LINK_LENGTH / 2} 0 0"/>"""
