"""Formulas for columns that jump at a few cuts of their inputs: flags, bands and scorecards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array
from gameproof.threat.followers.equations import number, summed

_MOST_POINTS = 24  # cuts of a scorecard


class Steps(NamedTuple):
    """A formula with so many `cuts`, its value for each row, and how near each row is to a jump.

    The rows leave each cut open between two of their values. `blur` is by how much, per input.
    """

    text: str
    predicted: Array
    distances: Array
    blur: dict[int, float]
    cuts: int


class _Cut(NamedTuple):
    """It parts the `rows` at a `rank` of an input. Empty cells rank lowest."""

    column: int
    rank: float
    rows: Array

    def value(self, inputs: Array, ranks: Array) -> float:
        """The plainest number between the two sides, or NaN if it sets the empty cells apart."""
        cells, is_above = inputs[self.rows, self.column], ranks[self.rows, self.column] > self.rank
        low, high = np.fmax.reduce(cells[~is_above]), cells[is_above].min()
        options = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
        return next((each for each in options if low < each < high), float(low))

    def test(self, terms: Sequence[str], inputs: Array, ranks: Array) -> str:
        term, value = terms[self.column], self.value(inputs, ranks)
        return f"{term} == {term}" if np.isnan(value) else f"{term} > {number(value)}"


def fitted_tree(
    cells: Array, labels: Sequence[str], terms: Sequence[str], inputs: Array, ranks: Array
) -> Steps:
    """A small decision tree. `labels` writes the distinct cells, and `terms` the inputs.

    It has few more cuts than the column has values. More would only trace some other boundary.
    """
    values, classes = np.unique(cells, return_inverse=True)
    is_class, predicted = np.eye(len(values))[classes], np.zeros(len(cells))
    spare, cuts = iter(range(len(values) + 2)), []

    def grown(rows: Array) -> str:
        cut, gain = _best_cut(is_class, ranks, rows)
        if gain <= 4 or next(spare, None) is None:  # less could be stale cells
            commonest = int(np.bincount(classes[rows]).argmax())
            predicted[rows] = values[commonest]
            return labels[commonest]
        is_above = ranks[rows, cut.column] > cut.rank
        lower, upper = grown(rows[~is_above]), grown(rows[is_above])
        if lower == upper:
            return lower
        cuts.append(cut)
        return f"where({cut.test(terms, inputs, ranks)}, {upper}, {lower})"

    return _steps(grown(np.arange(len(cells))), predicted, cuts, cells, inputs, ranks)


def fitted_by_group(
    cells: Array, groups: Array, inputs: Array, ranks: Array
) -> tuple[Array, Array, int]:
    """The `predicted`, `distances` and `cuts` of one tree for each group of rows."""
    predicted, distances, cuts = np.empty(len(cells)), np.empty(len(cells)), 0
    terms = list(map(str, range(inputs.shape[1])))
    for rows in (groups == each for each in np.unique(groups)):
        labels = list(map(str, np.unique(cells[rows])))
        fit = fitted_tree(cells[rows], labels, terms, inputs[rows], ranks[rows])
        predicted[rows], distances[rows], cuts = fit.predicted, fit.distances, cuts + fit.cuts
    return predicted, distances, cuts


def fitted_points(cells: Array, terms: Sequence[str], inputs: Array, ranks: Array) -> Steps | None:
    """A sum of points for passing cuts, which are added one at a time."""
    rows, cuts = np.arange(len(cells)), list[_Cut]()
    design, residuals, kept = np.ones((len(cells), 1)), cells - cells.mean(), rows >= 0
    while len(cuts) < _MOST_POINTS:
        cut, gain = _best_cut(residuals[:, None], ranks, rows)
        if gain <= 0.06 * (residuals @ residuals) + 1e-9 * (cells @ cells):
            break
        cuts.append(cut)
        design = np.column_stack([design, ranks[:, cut.column] > cut.rank])
        residuals = cells - design @ np.linalg.lstsq(design.T @ design, design.T @ cells)[0]
    for _ in range(4):  # without the stale cells
        points = np.linalg.lstsq(design[kept].T @ design[kept], design[kept].T @ cells[kept])[0]
        misses = np.abs(cells - design @ points)
        kept = misses <= np.quantile(misses, 0.85) + 1e-9 * np.abs(points).max()
    if not cuts or not points.any() or misses[kept].max() > 1e-6 * np.abs(points).max():
        return None
    points = points.round(6 - int(np.log10(np.abs(points).max())))
    for place, cut in enumerate(cuts, 1):  # each cut again, now that the others are known
        rest = cells - design @ points + design[:, place] * points[place]
        sides = 1.0 * np.isclose(rest, points[place]) - np.isclose(rest, 0)
        if (better := _best_cut(sides[:, None], ranks[:, [cut.column]], rows))[1]:
            cuts[place - 1] = cut._replace(rank=better[0].rank)
            design[:, place] = ranks[:, cut.column] > better[0].rank
    used = [(each, cut) for each, cut in zip(points[1:], cuts, strict=True) if each]
    parts = [f"{number(each)} * ({cut.test(terms, inputs, ranks)})" for each, cut in used]
    text = summed([*parts, number(points[0])]).removesuffix(" + 0")
    predicted = np.where(np.isclose(design @ points, cells), cells, design @ points)
    return _steps(text, predicted, [cut for _, cut in used], cells, inputs, ranks)


def _steps(
    text: str, predicted: Array, cuts: list[_Cut], cells: Array, inputs: Array, ranks: Array
) -> Steps:
    distances, blur = np.full(len(cells), np.inf), dict[int, float]()
    # The rows next to a cut may be stale, or be decided by another input.
    doubted = 12 if inputs.shape[1] > 1 else 3 if (predicted != cells).any() else 1
    for cut in cuts:
        if np.isnan(value := cut.value(inputs, ranks)):
            continue
        gaps = np.abs(ranks[cut.rows, cut.column] - cut.rank)
        distances[cut.rows] = np.minimum(distances[cut.rows], gaps)
        ordered = np.sort(inputs[cut.rows, cut.column])
        place = int(ordered.searchsorted(value, "right"))
        width = np.nanmax(np.abs(ordered[max(place - doubted, 0) : place + doubted] - value))
        blur[cut.column] = max(blur.get(cut.column, 0), 0.999 * float(width))
    return Steps(text, predicted, distances, blur, len(cuts))


def _best_cut(targets: Array, ranks: Array, rows: Array) -> tuple[_Cut, float]:
    """The cut of some rows that lowers the squared error of `targets` most, and by how much."""
    best, most, targets = _Cut(-1, 0.0, rows), 0.0, targets[rows]
    total, sizes = targets.sum(axis=0), np.arange(1, len(rows))
    for column, own in enumerate(ranks[rows].T if len(rows) > 1 else ()):
        order = np.argsort(own)
        below, ordered = targets[order].cumsum(axis=0)[:-1], own[order]
        above = total - below
        kept = (
            np.einsum("ij,ij->i", below, below) / sizes
            + np.einsum("ij,ij->i", above, above) / sizes[::-1]
        )
        gains = np.where(np.diff(ordered) > 0, kept - total @ total / len(rows), 0)
        if gains[place := int(gains.argmax())] > most:
            best, most = _Cut(column, ordered[place : place + 2].mean(), rows), gains[place]
    return best, float(most)
