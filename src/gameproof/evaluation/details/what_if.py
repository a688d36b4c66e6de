"""What happens if the threat is wrong about one column."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, NotExact, listing
from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.evaluation.details.sample import Sample, quick_limit
from gameproof.evaluation.result import Audit
from gameproof.evaluation.snapshot import SAMPLE_ROWS, Trial
from gameproof.models.model import Model
from gameproof.search.per_row import PerRow
from gameproof.search.routes import search_for
from gameproof.search.search import Search
from gameproof.threat.costs import FeatureCost

_MOST_COLUMNS = 8
_MOST_SHUFFLED = 50  # in all rows. A wider table is screened first
_FEW_ROWS = 100
_MOST_CLAIMS = 100
_PRICE_KEYS = ("up", "down", "blank", "switch", "switch_from", "add_word", "drop_word", "fee")
_FIGURES = ["floor", "accuracy", "cheaters_stopped", "stopped_at_most"]


def halved_prices(sample: Sample, result: Audit) -> pd.DataFrame:
    """The most gamed columns come first. One that nobody games may tempt at half its price."""
    _require_column_prices(sample)
    names = sorted(_priced(sample.trials[0]), key=lambda n: -result.gamed.get(n, 0))[:_MOST_COLUMNS]
    try:
        stated, *changed = _stacked(sample, names, result.exact_search)
    except NotExact:
        stated, *changed = (_alone(sample, name) for name in [None, *names])
    return _worst_first(dict(zip(names, changed, strict=True)), stated, result)


def unfrozen_columns(sample: Sample, result: Audit, omitted: dict[str, str]) -> pd.DataFrame:
    """Each influential column in turn moves for free, within the range of the sample."""
    _require_column_prices(sample)
    text = sample.threat.text_columns()
    if frozen_text := [name for name in result.unchangeable if name in text]:
        omitted["unfrozen"] = (
            f"{listing(frozen_text)} could not be tried. Free text has no range to move within; "
            "price its words with add_word and drop_word."
        )
    others = [name for name in result.unchangeable if name not in text]
    names = _by_influence(sample.trials[0], others)[:_MOST_COLUMNS]
    with suppress(InputError, NotExact):  # one column must not spoil the figures of the others
        stated, *changed = _stacked(sample, names, result.exact_search)
        return _worst_first(dict(zip(names, changed, strict=True)), stated, result)
    figures, refused = {}, []
    for name in names:
        try:
            figures[name] = _alone(sample, name)
        except InputError as refusal:
            refused.append(name)
            reason = f"{listing(refused)} could not be tried. {refusal}"
    if refused:
        omitted["unfrozen"] = f"{reason} {omitted.get('unfrozen', '')}".strip()
    return _worst_first(figures, _alone(sample, None), result)


def _stacked(sample: Sample, names: list[Hashable], is_exact: bool) -> list[dict[str, float]]:
    """The figures as stated, then with each column eased, from one search of copies of the rows.

    Raises `NotExact` if that search is less able than the audit's was.
    """
    results = []
    for trial in sample.trials:
        size, stated = len(trial.table), _priced(trial)
        copies, rows = np.divmod(np.arange((len(names) + 1) * size), size)
        freed = {name: _free(trial, name) for name in names if name not in stated}
        factors = {
            name: np.where(copies == own, 0.5, np.inf if name in freed else 1.0)
            for own, name in enumerate(names, 1)
        }
        search = _search(trial, freed).among(rows).repriced(factors)
        gains = _cheaters_gains(trial)[rows]
        attacks = (search.exact_attacks if is_exact else search.attacks)(gains, with_moves=False)
        result = PerRow.of(search, attacks, gains)
        results.append([result.take(block) for block in row_blocks(len(rows), size)])
    return [sample.figures(each) for each in zip(*results, strict=True)]


def _alone(sample: Sample, name: Hashable | None) -> dict[str, float]:
    """The figures with one column eased, or none: halved if it has prices, and otherwise free."""
    results = []
    for trial in sample.trials:
        eased = _halved if name in _priced(trial) else _free
        search = _search(trial, {} if name is None else {name: eased(trial, name)})
        gains = _cheaters_gains(trial)
        results.append(PerRow.of(search, search.attacks(gains, with_moves=False), gains))
    return sample.figures(results)


def _search(trial: Trial, prices: Mapping[Hashable, Mapping[str, Any]]) -> Search:
    """With these prices in place of the stated ones, or beside them."""
    threat = copy(trial.threat).set_params(cost=FeatureCost({**trial.prices, **prices}))
    return search_for(trial.reader, trial.table, threat, quick_limit(trial))


def _priced(trial: Trial) -> list[Hashable]:
    """A column that has just `empty` codes cannot change."""
    return [name for name, price in trial.prices.items() if price.keys() != {"empty"}]


def _cheaters_gains(trial: Trial) -> Array:
    return np.asarray(trial.threat.gains(trial.table) * ~trial.data.deserving)


def _require_column_prices(sample: Sample) -> None:
    if not isinstance(cost := sample.threat.cost, FeatureCost):
        raise InputError(f"This needs a price for each column, and {type(cost).__name__} has none.")


def _worst_first(
    figures: Mapping[Hashable, dict[str, float]], stated: dict[str, float], result: Audit
) -> pd.DataFrame:
    measure = "floor" if result.exact_search else "accuracy"
    lines = [
        (name, *(line[key] for key in _FIGURES), line[measure] - stated[measure])
        for name, line in figures.items()
    ]
    table = pd.DataFrame(lines, columns=["column", *_FIGURES, "change"])
    return table.sort_values("change", kind="stable", ignore_index=True)


def _halved(trial: Trial, name: Hashable) -> dict[str, Any]:
    def half(price: Any) -> Any:
        if isinstance(price, str):
            return f"({price}) / 2"
        return {k: half(p) for k, p in price.items()} if isinstance(price, Mapping) else price / 2

    stated = trial.prices[name].items()
    return {key: half(v) if key in _PRICE_KEYS and v is not None else v for key, v in stated}


def _free(trial: Trial, name: Hashable) -> dict[str, Any]:
    table = trial.threat.without_codes(trial.table)
    column, codes = table.column(name), trial.prices.get(name, {})
    blank = {**codes, "blank": 0.0} if column.isna().any() else dict(codes)
    if column.isna().all():
        return blank
    if not trial.table.is_numeric(name):
        seen = column.value_counts().head(_MOST_CLAIMS)
        return {"switch": dict.fromkeys(seen.index[seen > 0].tolist(), 0.0), **blank}
    values = table.numbers(name)
    values = values[~np.isnan(values)]
    low, high, whole = float(values.min()), float(values.max()), bool((values % 1 == 0).all())
    moves = {"up": 0.0, "down": 0.0, "min": low, "max": high, "integer": whole, "missing": low}
    return moves | blank


def _by_influence(trial: Trial, names: list[Hashable]) -> list[Hashable]:
    """By how far the scores move when a column is shuffled."""
    if len(names) <= _MOST_COLUMNS:
        return names
    table, model = trial.table, trial.reader
    if len(names) > _MOST_SHUFFLED:
        if table.is_sparse:
            before = model.acceptance_scores(table)
            pull = np.abs((before - before.mean()) @ table.matrix(pd.Index(names)))
        else:
            few = table.take(slice(None, None, len(table) // _FEW_ROWS + 1))
            pull = _score_changes(model, few, names)
        names = _highest_first(names, pull)[:_MOST_SHUFFLED]
    return _highest_first(names, _score_changes(model, table, names))


def _highest_first(names: list[Hashable], values: Array) -> list[Hashable]:
    return [names[place] for place in np.argsort(-values, kind="stable")]


def _score_changes(model: Model, table: Table, names: list[Hashable]) -> Array:
    """Each column is shuffled in a copy of the rows, and one question covers several copies."""
    before, rows = model.acceptance_scores(table), np.arange(len(table))
    order = np.random.default_rng(0).permutation(rows)
    changes = []
    for block in row_blocks(len(names), max(1, SAMPLE_ROWS // len(rows))):
        edits = [
            Edit(name, rows + place * len(rows), _cells(table, name)[order])
            for place, name in enumerate(names[block])
        ]
        after = model.acceptance_scores(table.take(np.tile(rows, len(edits))).edited(edits))
        changes.append(np.abs(after.reshape(len(edits), -1) - before).mean(axis=1))
    return np.concatenate(changes)


def _cells(table: Table, name: Hashable) -> Array:
    return table.numbers(name) if table.is_numeric(name) else table.column(name).to_numpy(object)
