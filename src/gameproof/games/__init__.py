"""Brückner's prediction games, in which people shift their rows at a quadratic cost."""
