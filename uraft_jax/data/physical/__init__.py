"""The paper's flow classes. `turbulence` solves equations of motion; `walls` and `bodies` are mostly kinematic."""
