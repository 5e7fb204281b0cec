"""Blind 4x super-resolution of remote-sensing images (Chen and Shen, 2023), on the shared trainer."""
