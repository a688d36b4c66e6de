"""Audit and train classifiers for decisions that people game."""

import lazy_loader

__version__ = "0.1.0"

# The names in `__init__.pyi` load on first use, so a command imports only what its job needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
