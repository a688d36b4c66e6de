"""The cheapest way into an intersection of halfspaces, under linear costs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from gameproof.costs.base import TIE
from gameproof.costs.geometry import Halfspace, Halfspaces
from gameproof.errors import InputError
from gameproof.response.attacks import Attacks, Plan, Standing, confirmed
from gameproof.response.judge import Judge
from gameproof.response.shifts import moves_to, require_filled
from gameproof.table import Array, Table


def polyhedron_attacks(
    judge: Judge, table: Table, cost: Halfspace | Halfspaces, limits: Array
) -> Attacks:
    """The model's `faces_` hold each face's weights by column, and `cutoff_` their levels."""
    attacks = Attacks.none_yet(judge.accepts(table))
    faces: pd.DataFrame = judge.classifier.faces_
    cutoffs: Array = judge.classifier.cutoff_
    if np.isinf(cutoffs).any():
        return attacks
    if not table.has_names or not hasattr(judge.classifier, "feature_names_in_"):
        faces = faces.set_axis(judge.features, axis=1)
    if len(frozen := faces.columns[faces.any()].difference(cost.columns)):
        raise InputError(
            f"The cost must price column {frozen[0]!r}, which the rule's cutoffs read."
        )
    require_filled(table.gappy(cost.columns))
    normals = faces.reindex(columns=cost.columns, fill_value=0.0).to_numpy()
    directions = np.atleast_2d(cost.direction)
    entries = [_Entry(normals, cutoffs, direction) for direction in directions]
    if any(entry.ray is not None for entry in entries):
        attacks.free_entry = (
            "a linear cost has a direction in which the rule's accepted set never ends"
        )
    rejected = np.flatnonzero(~attacks.accepted)
    before = table.take(rejected).dense(cost.columns)
    size = np.abs(cutoffs).max() + np.abs(before @ normals.T).max(axis=1) + 1e-100
    standing = Standing(attacks.accepted, rejected, np.zeros(len(rejected)), TIE * size)

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        rows = before[places]
        prices = np.array([entry.price(rows) for entry in entries])
        price = prices.min(axis=0) + needs
        movers = np.flatnonzero(price < limits)
        after, chosen = rows[movers].astype(np.float64), prices[:, movers].argmin(axis=0)
        for index, entry in enumerate(entries):
            after[chosen == index] = entry.landing(
                after[chosen == index], aims[movers][chosen == index]
            )
        return Plan(
            price, np.ones(len(places), bool), moves_to(table, cost, movers, rows[movers], after)
        )

    return confirmed(judge, table, attacks, plan, standing, limits)


class _Entry:
    """The accepted point that is lowest along a direction, or a `ray` that falls for ever."""

    def __init__(self, normals: Array, cutoffs: Array, direction: Array) -> None:
        self.normals, self.direction = normals, direction
        self.inverse = np.linalg.pinv(normals)
        # The solver's tolerances are absolute, so it works in units that make all columns alike.
        self.unit = 1 / np.maximum(np.abs(np.vstack([normals, direction])).max(axis=0), 1e-100)
        faces, aim = normals * self.unit, direction * self.unit
        size = float(np.abs(cutoffs).max()) or 1.0
        padded = np.column_stack([-faces, np.ones(len(faces))])
        bounds = [(None, None)] * len(aim) + [(None, 1)]
        *center, depth = _solved(np.append(0 * aim, -1), padded, -cutoffs / size, bounds).x * size
        self.center, self.depth = np.array(center) * self.unit, depth
        downhill = _solved(aim, -faces, 0 * cutoffs, (-1, 1))
        self.ray = downhill.x * self.unit if downhill.fun < -1e-9 else None
        self.lowest = self.center
        if self.ray is None:
            self.lowest = _solved(aim, -faces, -cutoffs / size, (None, None)).x * size * self.unit

    def price(self, rows: Array) -> Array:
        rise = self.direction @ self.lowest - rows @ self.direction
        return np.asarray(np.maximum(rise, 0) * (self.ray is None))

    def landing(self, rows: Array, margins: Array) -> Array:
        """Accepted points that clear each face by `margins`, and keep what no face reads."""
        inward = np.minimum(margins / self.depth, 1) if self.depth > 0 else 0 * margins
        targets = self.lowest + np.outer(inward, self.center - self.lowest)
        after = rows + (targets - rows) @ self.normals.T @ self.inverse.T
        if self.ray is not None:
            owed = np.maximum((after - rows) @ self.direction, 0) + margins
            after -= np.outer(owed / (self.ray @ self.direction), self.ray)
        return np.asarray(after)


def _solved(costs: Array, matrix: Array, limits: Array, bounds: Any) -> Any:
    result = linprog(costs, matrix, limits, bounds=bounds)
    if result.x is None:
        raise RuntimeError(f"A linear program over the rule's faces failed: {result.message}")
    return result
