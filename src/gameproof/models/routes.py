"""The form of a policy: the models that accept a row, send it to a check, or veto it."""

from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.threat.checks import Check

REJECTED, ACCEPTED = -1, 0  # as routes; the first check is route 1


class Scored(Protocol):
    def acceptance_score(self, X: object) -> Array:
        """Shape (n_rows,): positive where it accepts."""


S = TypeVar("S", bound=Scored, covariant=True)


class Routes(NamedTuple, Generic[S]):
    """Accept whom `first` accepts. Ask the others for the first check whose model accepts them.

    That model then decides on the verified row. The `veto` can reject at either point.
    """

    first: S
    checks: tuple[tuple[Check, S], ...] = ()
    veto: S | None = None

    @property
    def models(self) -> list[S]:
        """The model of each route, without the veto."""
        return [self.first, *(model for _, model in self.checks)]

    @property
    def with_veto(self) -> list[S]:
        """The `models`, and then the veto if there is one."""
        return self.models if self.veto is None else [*self.models, self.veto]

    @property
    def costs(self) -> Array:
        """What each route costs the decision maker. `REJECTED` is the last."""
        return np.array([0.0, *(check.cost for check, _ in self.checks), 0.0])

    def scores(self, table: Table) -> Array:
        """Shape (n_routes, n_rows): each model's acceptance score, or the veto's if lower."""
        return self.after_veto(self.own_scores(table))

    def own_scores(self, table: Table) -> Array:
        """Each model's acceptance scores, and then any veto's, of shape (n_models, n_rows)."""
        return np.array([model.acceptance_score(table) for model in self.with_veto])

    def after_veto(self, own: Array) -> Array:
        """`scores`, from `own_scores`."""
        return own if self.veto is None else np.asarray(np.minimum(own[:-1], own[-1]))

    def margins(self, table: Table) -> Array:
        """Shape (n_rows,): positive for a row that is accepted in the end, if it is true."""
        return np.asarray(self.scores(table).max(axis=0))


def route_of(passes: Array) -> Array:
    """The route that each row takes, from which would pass it. That is (n_routes, n_rows)."""
    return np.where(passes.any(axis=0), passes.argmax(axis=0), REJECTED)
