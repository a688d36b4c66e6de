"""Audit and train classifiers for decisions that people game."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gameproof._api import *  # noqa: F403

__version__ = "0.1.0"


# Names load on first use, so that `gameproof --help` imports no numeric library.
def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        api = import_module("gameproof._api")
        if hasattr(api, name):
            return getattr(api, name)
    raise AttributeError(f"module 'gameproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module("gameproof._api").__all__, "__version__"]
