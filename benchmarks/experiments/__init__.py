"""The papers' experiments, rerun. Each module is a command; see docs/experiments.md."""
