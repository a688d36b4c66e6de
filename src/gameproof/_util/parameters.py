"""scikit-learn's `get_params` and `set_params`, for objects that must load without it."""

from inspect import signature
from typing import Any, Self

from gameproof._util.errors import InputError, suggestion

_LONGEST_VALUE = 600  # characters of one argument in a repr


class Parameters:
    """Keeps each argument of `__init__` under its name, so that `clone` and searches work on it."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments by name. If `deep`, also theirs, under names such as `cost__scale`."""
        params: dict[str, Any] = {}
        listed = signature(type(self)).parameters.values()
        for name in sorted(each.name for each in listed if each.kind != each.VAR_KEYWORD):
            value = getattr(self, name)
            if deep and isinstance(value, Parameters):
                params |= {f"{name}__{key}": item for key, item in value.get_params().items()}
            params[name] = value
        return params

    def set_params(self, **params: Any) -> Self:
        """Replace arguments, by the names of `get_params`. The values are not checked."""
        known = self.get_params(deep=False)
        # An argument is replaced before its own arguments are.
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if name not in known:
                raise InputError(
                    f"Invalid parameter {name!r} for {type(self).__name__}. "
                    f"{suggestion(name, known)}"
                )
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        """Without the arguments that have their defaults."""
        defaults, shown = signature(type(self)).parameters, []
        for name, value in self.get_params(deep=False).items():
            if (text := repr(value)) != repr(defaults[name].default):
                shown.append(
                    f"{name}={text[:_LONGEST_VALUE]}{'...' * (len(text) > _LONGEST_VALUE)}"
                )
        return f"{type(self).__name__}({', '.join(shown)})"
