"""What an audit finds out beside its figures, and the notes that tell the reader."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gameproof._util.errors import listing
from gameproof.data.partitions import added
from gameproof.data.table import Array
from gameproof.evaluation.snapshot import Trial
from gameproof.fitted.unfamiliar import empty_columns
from gameproof.search.attacks import Attacks
from gameproof.search.per_row import PerRow
from gameproof.search.routes import RoutedSearch
from gameproof.search.search import Search
from gameproof.threat.followers.declaring import declaration
from gameproof.threat.followers.rule import ENOUGH_ROWS
from gameproof.threat.threat import Threat

TRAINING_ROWS = (
    "These are the very rows that the model was trained on, so the figures are likely too high. "
    "Audit it on rows that it has not seen."
)
_MOST_FOLLOWERS = 4  # that get a note of their own
_LEFT_OUT = {
    "an identifier": "List it under 'ignore' to confirm that, or else under 'keep' or 'text'.",
    "a date": "List it under 'ignore', or turn it into a number such as an age in days.",
}


@dataclass(frozen=True)
class Findings:
    """About the model's columns and the search. Those of folds and partitions add up."""

    counts: dict[str, int]  # of rows, whatever their weight and class
    inputs: list[Hashable]  # the columns that reach the model
    unchangeable: list[Hashable]
    unread: list[Hashable]  # priced columns that the model does not read
    all_empty: list[Hashable]  # priced columns without a value
    left_out: dict[Hashable, str]  # with what each looks like
    followers: dict[Hashable, str]  # with their formulas
    undeclared: dict[Hashable, tuple[str, str]]  # with their formulas, and lines to declare them
    doubtful: dict[Hashable, str]  # with those lines
    checks: dict[str, dict[str, object]]  # of a policy, as `Audit.checks`
    rules: dict[str, list[str]]  # before the model, under "accept" and "reject"
    constraints: list[str]
    has_looked: bool  # for followers
    free_entry: str | None
    not_exact: str | None

    @classmethod
    def of(
        cls, search: Search, threat: Threat, attacks: Attacks, rows: PerRow, gains: Array
    ) -> "Findings":
        """From a search, the attacks that it found within the `gains`, and its per-row result."""
        model, table, changeable = search.model, search.table, search.changeable
        read, dropped = search.read_followers, getattr(model.classifier, "followers_", {})
        left_out, formulas = getattr(model.classifier, "left_out_", {}), search.followers.formulas
        moving = pd.Index([*changeable, *read.names]) if read.names else changeable
        unchangeable = model.features.difference(moving, sort=False).tolist()
        used = [*model.features, *read.columns, *dropped]
        empty = empty_columns(table) if table.is_frame else []
        marked = {
            "accepted": rows.accepted,
            "gets_in": rows.gets_in,
            "gets_in_free": rows.price <= 1e-9 * gains,
            "unproven": ~rows.proven,
        }
        return cls(
            counts={"rows": len(table)} | {k: int(np.count_nonzero(v)) for k, v in marked.items()},
            inputs=model.features.difference([*left_out, *dropped], sort=False).tolist(),
            unchangeable=unchangeable,
            unread=changeable.difference(used, sort=False).tolist(),
            all_empty=[name for name in empty if name in changeable and name in model.features],
            left_out=left_out,
            followers={n: f for n, f in formulas.items() if n in model.features or n in dropped},
            undeclared={
                name: (text, declaration(name, text, table.names))
                for name, text in formulas.items()
                if name not in (threat.derived or {}) and (name in read.names or name in dropped)
            },
            doubtful={
                each.name: declaration(each.name, each.rule.formula.text, table.names)
                for each in search.followers.doubtful
                if each.name in model.features
            },
            checks=_checks(search),
            rules=model.rules,
            constraints=[*threat.constraints],
            has_looked=search.followers.has_looked or not unchangeable,
            free_entry=attacks.free_entry,
            not_exact=attacks.not_exact,
        )

    def __add__(self, other: "Findings") -> "Findings":
        return replace(
            self,
            counts=added(self.counts, other.counts),
            all_empty=[name for name in self.all_empty if name in other.all_empty],
            left_out=self.left_out | other.left_out,
            followers=self.followers | other.followers,
            undeclared=self.undeclared | other.undeclared,
            doubtful=self.doubtful | other.doubtful,
            checks=self.checks | other.checks,
            free_entry=self.free_entry or other.free_entry,
            not_exact=self.not_exact or other.not_exact,
        )

    def notes(self, floor_if_doubtful: float, gamed: list[Hashable], by: Hashable) -> list[str]:
        """What a reader must know. Cheaters change the columns `gamed`, and `by` names groups."""
        notes = _on_followers(self, floor_if_doubtful) + _caveats(self) + _on_extremes(self, gamed)
        if by is not None and by in self.inputs:
            notes.append(
                f"The groups come from {by!r}, which is also an input of the model. To keep it out "
                "of the decision, list it under 'ignore' in the threat, and train again."
            )
        return notes


def _checks(search: Search) -> dict[str, dict[str, object]]:
    checks = (
        [check for check, _ in search.routes.checks] if isinstance(search, RoutedSearch) else []
    )
    return {
        check.name: {"verifies": list(check.verifies), "cost": check.cost, "forge": check.forge}
        for check in checks
    }


def on_limit(max_rejected: float, trials: list[Trial]) -> str:
    """That a limit on rejections set the threshold, and to what, if there is just one."""
    note = (
        f"The threshold was set on the audited rows, to reject at most {100 * max_rejected:g}% of "
        "the deserving. On new rows it may reject more."
    )
    if len(trials) == 1 and (chance := trials[0].probability) is not None:
        digits = 6 - int(np.log10(1 - chance))  # so that one near 1 does not round to it
        label = trials[0].data.classes.tolist()[1]
        note += f" It is a probability of {chance:.{digits}g} for the class {label!r}."
    return note


def _on_followers(found: Findings, floor_if_doubtful: float) -> list[str]:
    notes = []
    for name, (formula, line) in list(found.undeclared.items())[:_MOST_FOLLOWERS]:
        inputs = formula.removeprefix("lookup(")[:-1] if formula.startswith("lookup(") else None
        how = (
            f"follows {inputs} in a way that no formula was found for"
            if inputs
            else f"equals {formula}"
        )
        how = "follows other columns" if len(how) > 100 else how
        notes.append(
            f"Column {name!r} {how}, so it was treated as changing with them. To confirm that, add "
            f"{line} under [derived] in the threat. If it does not change, list it under frozen."
        )
    if others := list(found.undeclared)[_MOST_FOLLOWERS:]:
        notes.append(f"So were {listing(others, 40)}. `gameproof init` writes their lines.")
    if found.doubtful:
        lines = "; ".join(list(found.doubtful.values())[:_MOST_FOLLOWERS])
        notes.append(
            f"The rows leave open whether {listing(found.doubtful)} can change with priced "
            f"columns. If so, the floor is {floor_if_doubtful:.1%}. Settle it in the threat: under "
            f"frozen, or under [derived] with {lines}."
        )
    if not found.has_looked:
        notes.append(
            f"Fewer than {ENOUGH_ROWS} rows are too few to show which columns follow priced ones. "
            "Those declared under [derived] count, and any that a gameproof model met in training."
        )
    return notes


def _caveats(found: Findings) -> list[str]:
    notes = []
    if found.not_exact:
        notes.append(
            f"The model could only be probed, because {found.not_exact}. The figures show the "
            "attacks found, and there may be more."
        )
    if found.rules:
        counts = " and ".join(f"{len(each):,} to {what}" for what, each in found.rules.items())
        notes.append(f"Rules decide before the model, and were audited with it: {counts}.")
    if found.constraints:
        notes.append(
            f"The floor assumes that no row can be submitted that breaks "
            f"{listing(found.constraints)}, unless it did so before. A comparison with an empty "
            "cell counts as broken."
        )
    if found.unread:
        notes.append(
            f"The threat prices {listing(found.unread)}, which the model does not read. If it "
            "reads columns made from them, the floor misses that gaming: audit the whole pipeline."
        )
    if found.all_empty:
        notes.append(
            f"Every row is empty in {listing(found.all_empty)}, which the threat prices. The "
            "floor does not hold for people who have a value there."
        )
    for kind, advice in _LEFT_OUT.items():
        if names := [name for name, its in found.left_out.items() if its == kind]:
            looks = "it looks" if len(names) == 1 else "each looks"
            notes.append(f"The model does not read {listing(names)}: {looks} like {kind}. {advice}")
    return notes


def _on_extremes(found: Findings, gamed: list[Hashable]) -> list[str]:
    counts = found.counts
    if counts["accepted"] == counts["rows"]:
        return ["The model accepts everybody, even before any gaming."]
    if counts["gets_in_free"] == counts["rows"]:
        free_moves = f"the threat puts a price of 0 on the moves in {listing(gamed)}"
        return [f"Everybody gets in for free: {found.free_entry or free_moves}."]
    if counts["gets_in"] == counts["rows"]:
        return ["Everybody who games gets in: every price of acceptance is below the gain."]
    if not (counts["gets_in"] or counts["unproven"]):
        return ["The model rejects everybody, even those who game."]
    return []
