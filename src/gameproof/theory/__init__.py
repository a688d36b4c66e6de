"""Exact optima and bounds for Hardt's game."""
