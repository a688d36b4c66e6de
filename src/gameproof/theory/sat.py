"""From 3SAT to a game on a metric with two distances, which shows that such games are NP-hard."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from numbers import Integral

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.table import Array

_MOST_CLAUSES = 30


@dataclass(frozen=True, eq=False)
class SatGame:
    """A finite game whose optimum, when everyone games, is above `threshold` just if the formula
    is satisfiable. `gap` is the distance between the optima of the two cases.
    """

    distances: Array
    deserving: Array
    weights: Array
    gain: float
    threshold: float
    gap: float
    _variables: list[int] = field(repr=False)
    _links: dict[int, tuple[int, int]] = field(repr=False)

    def assignment(self, accepted: Array) -> dict[int, bool]:
        """Each variable's value. It satisfies the formula if the rule passes the threshold."""
        if np.shape(accepted) != self.deserving.shape:
            raise InputError(f"The rule must decide on each of the {len(self.deserving):,} points.")
        chosen = {
            literal for point, pair in self._links.items() if accepted[point] for literal in pair
        }
        return {variable: variable in chosen for variable in self._variables}


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)


def sat_game(clauses: Sequence[Sequence[int]]) -> SatGame:
    """The game of a formula. A clause lists up to three literals: 2 is a variable, −2 its negation.

    With m clauses, each pair of clauses is a deserving point of weight 2m, and each literal of each
    clause a cheater of weight m(m − 1) − 1. A weightless link is close to a pair and to two of its
    literals that do not contradict. Accepting links beats rejecting all, by m, only if they serve
    every pair with one literal per clause. A heavy cheater, close to all pairs and literals, rules
    out accepting those directly.

    Examples
    --------
    >>> import gameproof as gp
    >>> game = sat_game([[1, 2], [-1], [-2, 3]])
    >>> people = game.distances, game.deserving, game.weights
    >>> best = gp.solve_finite_game(*people, gain=game.gain, who="everyone")
    >>> best.accuracy > game.threshold, game.assignment(best.accepted)
    (True, {1: False, 2: True, 3: True})
    """
    if not (_is_list(clauses) and 1 <= len(clauses) <= _MOST_CLAUSES):
        raise InputError(
            f"Give a list of 1 to {_MOST_CLAUSES} clauses; the game has about 4.5 m² points."
        )
    for clause in clauses:
        valid = _is_list(clause) and all(isinstance(x, Integral) and x for x in clause)
        if not (valid and 1 <= len(clause) <= 3):
            raise InputError(f"A clause is 1 to 3 whole numbers other than 0, not {clause!r:.60}.")
    padded = [*clauses, *[clauses[0]] * (3 - len(clauses))]  # the weights need three clauses
    count = len(padded)
    weights = [2 * count**2 * count]  # the heavy cheater
    literals = []
    for clause in padded:
        literals.append([(len(weights) + place, int(x)) for place, x in enumerate(clause)])
        weights += [count * (count - 1) - 1] * len(clause)
    close, links, pairs = [(0, point) for point in range(1, len(weights))], {}, []
    for first, second in combinations(literals, 2):
        pairs.append(len(weights))
        close.append((0, pairs[-1]))
        weights.append(2 * count)
        for (one, a), (other, b) in product(first, second):
            if a != -b:
                links[len(weights)] = (a, b)
                close += [(len(weights), point) for point in (pairs[-1], one, other)]
                weights.append(0)
    distances = 2.5 - 2.5 * np.eye(len(weights))
    ends = np.array(close).T
    distances[ends, ends[::-1]] = 1.5
    deserving, shares = np.isin(np.arange(len(weights)), pairs), np.array(weights) / sum(weights)
    gap = count / sum(weights)
    variables = sorted({abs(int(x)) for clause in clauses for x in clause})
    threshold = float(shares[~deserving].sum()) + gap / 2
    return SatGame(distances, deserving, shares, 2.0, threshold, gap, variables, links)
