"""Timing of this package's workloads. Comparisons with other packages are the scripts in `benchmarks/`."""
