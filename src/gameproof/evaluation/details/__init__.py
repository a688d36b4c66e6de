"""The figures of the report, beyond those of the audit itself."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import pandas as pd

from gameproof._util.errors import DataWarning, InputError
from gameproof._util.progress import progress
from gameproof.evaluation.details.prices import Prices
from gameproof.evaluation.details.sample import Sample
from gameproof.evaluation.details.thresholds import threshold_curve
from gameproof.evaluation.details.what_if import halved_prices, unfrozen_columns
from gameproof.evaluation.plain_values import plain
from gameproof.evaluation.result import Audit


@dataclass(frozen=True, eq=False)
class Details:
    """What lies behind an audit. All but `thresholds` and `gamed` is measured on a sample.

    `floor` and `cheaters_stopped` let unproven cheaters in. `accuracy` and `stopped_at_most` count
    only the attacks found.

    Attributes
    ----------
    rows
        The size of the sample.
    folds
        How many models were audited, each on its own rows.
    thresholds
        The model at its own `threshold` (`current`) and at others, with `stopped_ungamed` and
        `deserving_rejected` beside the four figures above.
    frontier
        For a policy with checks, its `frontier_`: the cheaters stopped against the people checked,
        as estimated in training. Of several folds, that of the first.
    gains
        Accuracy as the gain runs from zero to four times the stated one (`multiple`).
        `accuracy_everyone` is that if everyone games.
    prices
        The shares of cheaters and of deserving people by their price of acceptance.
    gamed
        Each column's share of the cheaters' gaming.
    attacks
        A few cheaters' ways in, one line per changed cell. For free text, `from` lists the first
        words dropped and `to` the first words added. A line without a column is the price of
        forging a check.
    half_price, unfrozen
        The figures if one column's prices are halved, or an unchangeable column is free to fake.
        `change` is what that does to the floor, or to `accuracy` if the model can only be probed.
    omitted
        For each frame that is empty or incomplete because it could not be made, the reason.

    Notes
    -----
    A threshold cuts the probability of `classes_[1]`, or the decision function if no probability is
    known to follow from it. `thresholds` needs a model with one score, which a policy with checks
    or a veto is not. `half_price` and `unfrozen` need a `FeatureCost`. A free number can move
    anywhere within the range of the sample, and a free category to any of the column's 100
    commonest. In `prices`, `low` and `high` are multiples of the gain.

    `thresholds` uses all rows up to 100,000 or two million cells, and on Dask about 2,000 of each
    class. Half of a sample comes from each class, as far as the rarer allows, and is weighted back
    to the whole. A sampled row gets 300 steps of search, or a lower `search_limit`. In `gains` and
    `prices`, a row that this leaves open then gets as many steps as in the audit.
    """

    rows: int
    folds: int
    thresholds: pd.DataFrame
    frontier: pd.DataFrame
    gains: pd.DataFrame
    prices: pd.DataFrame
    gamed: pd.DataFrame
    attacks: pd.DataFrame
    half_price: pd.DataFrame
    unfrozen: pd.DataFrame
    omitted: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for strict JSON: a frame is a list of rows, and an empty cell is None."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}


def details_of(audit: Audit, is_brief: bool = False) -> Details:
    """Brief ones have no what-ifs, and their `thresholds` come from the sample too."""
    sample = Sample(audit, is_small=True)
    prices = cache(lambda: Prices(sample, audit.exact_search))
    omitted: dict[str, str] = {}
    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "thresholds": lambda: threshold_curve(
            sample if is_brief else Sample(audit, is_small=False), audit.exact_search
        ),
        "gains": lambda: prices().gain_curve(),
        "prices": lambda: prices().bands(),
        "attacks": lambda: prices().examples(),
        "half_price": pd.DataFrame if is_brief else lambda: halved_prices(sample, audit),
        "unfrozen": pd.DataFrame if is_brief else lambda: unfrozen_columns(sample, audit, omitted),
    }
    frames = {}
    with (
        warnings.catch_warnings(action="ignore", category=DataWarning),  # the audit gave them
        progress("Measuring for the report", len(makers)) as advance,
    ):
        for name, make in makers.items():
            try:
                frames[name] = make()
            except InputError as refusal:
                frames[name], omitted[name] = pd.DataFrame(), str(refusal)
            advance(1)
    gamed = pd.DataFrame(list(audit.gamed.items()), columns=["column", "share"])
    frames["frontier"] = pd.DataFrame(
        columns=["deserving_checked", "all_checked", "cheaters_stopped"]
    )
    if audit.checks:
        frames["frontier"] = audit.trials[0].reader.classifier.frontier_.copy()
    return Details(sample.rows, len(audit.trials), gamed=gamed, omitted=omitted, **frames)
