"""The formula language: a subset of Python's expressions, which is parsed and never run."""
