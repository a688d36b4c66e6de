"""A fitted policy: its decisions, risk and reasons."""
