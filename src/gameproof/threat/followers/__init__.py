"""Columns that are computed from others, and so change when people change those."""
