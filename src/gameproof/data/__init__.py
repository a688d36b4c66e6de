"""Rows of data, and the files that they come from."""
