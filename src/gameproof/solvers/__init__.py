"""Numerical methods behind the learners. They work on arrays and know nothing of tables."""
