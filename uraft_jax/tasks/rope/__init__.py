"""Contrastive dynamics for rope manipulation (Gao and Teng, 2024), on the shared trainer."""
