"""The cheapest way into an intersection of halfspaces, under linear costs."""

import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult, linprog

from gameproof._util.errors import InputError
from gameproof.data.table import Array, Table
from gameproof.models.form import Faces
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Plan, Standing, confirmed
from gameproof.search.shifts import moves_to
from gameproof.threat.costs.geometry import Halfspace, Halfspaces, require_filled
from gameproof.threat.costs.rules import TIE


def polyhedron_attacks(
    model: Model, rule: Faces, table: Table, cost: Halfspace | Halfspaces, limits: Array
) -> Attacks:
    attacks = Attacks.none_yet(model.accepts(table))
    faces, cutoffs = pd.DataFrame(rule.normals, columns=model.features), rule.cutoffs
    if np.isinf(cutoffs).any():
        return attacks
    if len(frozen := faces.columns[faces.any()].difference(cost.columns)):
        raise InputError(
            f"The cost must price column {frozen[0]!r}, which the rule's cutoffs read."
        )
    require_filled(table.with_missing(cost.columns))
    normals = faces.reindex(columns=cost.columns, fill_value=0.0).to_numpy()
    rejected = np.flatnonzero(~attacks.accepted)
    if not len(rejected):
        return attacks
    before = table.take(rejected).dense(cost.columns)
    # Each face is measured by its own size, or a timestamp's rounding would blur a small count.
    sizes = np.abs(cutoffs) + np.median(np.abs(before @ normals.T), axis=0)
    sizes[sizes == 0] = 1
    entries = [
        _Entry(normals / sizes[:, None], cutoffs / sizes, d) for d in np.atleast_2d(cost.direction)
    ]
    if any(entry.ray is not None for entry in entries):
        attacks.free_entry = "the rule accepts points without end in a direction that costs nothing"
    standing = Standing(
        attacks.accepted, rejected, np.zeros(len(rejected)), np.full(len(rejected), TIE / 2)
    )

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        rows = before[places]
        prices = np.array([entry.price(rows, needs) for entry in entries])
        price = prices.min(axis=0)
        movers = np.flatnonzero(price < limits)
        after, chosen = rows[movers].astype(np.float64), prices[:, movers].argmin(axis=0)
        for index, entry in enumerate(entries):
            after[chosen == index] = entry.landing(
                after[chosen == index], aims[movers][chosen == index]
            )
        return Plan(
            price, np.ones(len(places), bool), moves_to(table, cost, movers, rows[movers], after)
        )

    return confirmed(model, table, attacks, plan, standing, limits)


class _Entry:
    """The accepted point that is lowest along a direction, or a `ray` that falls for ever."""

    def __init__(self, normals: Array, cutoffs: Array, direction: Array) -> None:
        self.normals, self.direction = normals, direction
        # The solver's tolerances are absolute, so it works in units that make all columns alike.
        largest = np.abs(normals).max(axis=0)
        unit = 1 / np.where(largest > 0, largest, np.where(direction, np.abs(direction), 1))
        faces, aim = normals * unit, direction * unit
        aim /= np.abs(aim).max()
        self.inverse = unit[:, None] * np.linalg.pinv(faces)
        padded = np.column_stack([-faces, np.ones(len(faces))])
        bounds = [(None, None)] * len(aim) + [(None, 1)]
        *center, self.depth = _solved(np.append(0 * aim, -1), padded, -cutoffs, bounds).x
        self.lowest = self.center = np.array(center) * unit
        downhill = _solved(aim, -faces, 0 * cutoffs, (-1, 1))
        self.ray = downhill.x * unit if downhill.fun < -1e-9 else None
        if self.ray is None:
            self.lowest = _solved(aim, -faces, -cutoffs, (None, None)).x * unit

    def price(self, rows: Array, rounding: Array) -> Array:
        """With `rounding` times the size of the levels added."""
        level, levels = self.direction @ self.lowest, rows @ self.direction
        rise = level - levels + rounding * (abs(level) + np.abs(levels))
        return np.asarray(np.maximum(rise, 0) * (self.ray is None))

    def landing(self, rows: Array, margins: Array) -> Array:
        """Accepted points that clear each face by `margins`, and keep what no face reads."""
        inward = np.minimum(margins / self.depth, 1) if self.depth > 0 else 0 * margins
        targets = self.lowest + np.outer(inward, self.center - self.lowest)
        after = rows + (targets - rows) @ self.normals.T @ self.inverse.T
        if self.ray is not None:
            owed = np.maximum((after - rows) @ self.direction, 0) * (1 + margins)
            after -= np.outer(owed / (self.ray @ self.direction), self.ray)
        return np.asarray(after)


def _solved(costs: Array, matrix: Array, limits: Array, bounds: object) -> OptimizeResult:
    result = linprog(costs, matrix, limits, bounds=bounds)
    if result.x is None:
        raise RuntimeError(f"A linear program over the rule's faces failed: {result.message}")
    return result
