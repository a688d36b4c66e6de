"""Plumbing: threads, Numba, files, progress, checked values and errors."""
