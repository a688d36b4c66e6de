"""Find the adapter for another library's object, and tell whether that object can be trusted."""

from collections import defaultdict
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

from gameproof._util.errors import NotExact
from gameproof.models import adapters

A = TypeVar("A")

_ADAPTERS: dict[tuple[str, str], list[object]] = defaultdict(list)
USE_RULES = " (if that puts rules before a model, gameproof.Rules does so with a proof)"
_DECIDING = ("predict", "predict_proba", "decision_function", "transform")
# All that a subclass may define. Most of it is put there by Python and scikit-learn.
_HARMLESS = {
    *("__init__", "fit", "__module__", "__doc__", "__dict__", "__weakref__", "__annotations__"),
    *("__firstlineno__", "__static_attributes__", "__slotnames__", "__abstractmethods__"),
    *("_abc_impl", "_sklearn_auto_wrap_output_keys"),
}


def register(adapter: object, library: str, *classes: str) -> None:
    """Declare that `adapter` knows these classes of a top-level package. Names spare importing."""
    for name in classes:
        _ADAPTERS[library, name].append(adapter)


def adapter_of(thing: object, role: type[A]) -> A | None:
    """The adapter in this role for the object's class, or else for its nearest base class.

    A subclass may decide differently, so a proof also needs `require_known`.
    """
    found = (adapter for kind in type(thing).__mro__ for adapter in _adapters(kind))
    return next((adapter for adapter in found if isinstance(adapter, role)), None)


def require_known(thing: object) -> None:
    """Raises `NotExact` unless the object runs just the code of a class that has an adapter.

    Trying its methods on some rows could not show that: a rule may apply where no row lies.
    """
    kind, name = type(thing), type(thing).__name__
    base = next((base for base in kind.__mro__ if _adapters(base)), None)
    if base is None:
        raise NotExact(f"{name} is of no kind that can be read")
    added = [
        attribute
        for own in kind.__mro__
        if own not in base.__mro__ and _library(own) != "gameproof"
        for attribute in vars(own)
        if attribute not in _HARMLESS and not attribute.endswith("_request")
    ]
    on_object = [key for key in vars(thing) if key in _DECIDING or callable(getattr(kind, key, 0))]
    libraries = set(map(_library, base.__mro__))
    patched = [
        key
        for key in _DECIDING
        if hasattr(kind, key) and _library(getattr(kind, key)) not in libraries
    ]
    if replaced := patched + on_object + added:
        raise NotExact(
            f"{name} has a {replaced[0]} of its own" + USE_RULES * ("predict" in replaced)
        )


def _library(code: object) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]


def _adapters(kind: type) -> list[object]:
    _load(library := _library(kind))
    return _ADAPTERS.get((library, kind.__name__), [])


@cache
def _load(library: str) -> None:
    for module in iter_modules(adapters.__path__):
        if f"{module.name}_".startswith(f"{library}_"):
            import_module(f"{adapters.__name__}.{module.name}")
