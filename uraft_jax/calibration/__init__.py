"""From pixels to physical units: quantities, scales, target detection and dewarping maps."""
