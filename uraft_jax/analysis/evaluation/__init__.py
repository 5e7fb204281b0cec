"""Scoring of estimators against ground truth, and the paper's table and figures from those scores."""
