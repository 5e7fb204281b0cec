"""Classical PIV: multigrid cross-correlation with iterative image deformation, as the paper's PascalPIV."""
