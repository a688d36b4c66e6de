"""The encoders of category_encoders that look each cell up on its own."""

from collections.abc import Hashable

import pandas as pd
from sklearn.base import BaseEstimator

from gameproof.models.registry import register
from gameproof.models.steps import ALL, StepAdapter, Traces, Walk, blend


class _Encoder(StepAdapter):
    """Encodes the columns in `cols`, and passes the others on."""

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        names = step.feature_names_in_
        groups = getattr(step, "composite_members_", {}).values()
        is_joined = any(names[p] in group for p in traces for group in groups)
        if ALL in traces or is_joined:
            return walk.passes(step, traces)
        encoded = {p: trace for p, trace in traces.items() if names[p] in step.cols}
        for position, trace in encoded.items():
            if trace.is_raw:
                walk.readers[trace.column].append(step)
            name = names[position]
            rules = [_for(name, rule) for rule in (step.handle_unknown, step.handle_missing)]
            if any(map(callable, rules)):
                walk.passes(step, {position: trace})
            codes = {position: _categories(step, name)}
            own = walk.looks_up(step, {position: trace}, codes, rules[0] != "error")
            encoded[position] = blend(own.values())
        # Which of several outputs belongs to which column cannot be told from its name.
        has_one_each = all(name in names for name in step.get_feature_names_out())
        output = {}
        for place, name in enumerate(step.get_feature_names_out()):
            if name in names and (has_one_each or name not in step.cols):
                if (position := names.index(name)) in traces:
                    output[place] = encoded.get(position, traces[position])
            elif encoded:
                output[place] = blend(encoded.values())
        return output


def _for(name: Hashable, rule: object) -> object:
    """`CountEncoder` can have a rule for each column."""
    return rule.get(name, "value") if isinstance(rule, dict) else rule


def _categories(step: BaseEstimator, name: Hashable) -> list[Hashable]:
    """Those of a column in training, with NaN if it has a code for empty cells."""
    mapping = getattr(step, "ordinal_encoder", step).mapping
    if isinstance(mapping, dict):
        known = mapping[name].index
    else:
        known = next(pd.Series(own["mapping"]).index for own in mapping if own["col"] == name)
    # Rare categories are given one name before the encoder sees them.
    lumped = getattr(step, "min_group_lumping_", {}).get(name, {})
    return [*lumped, *(category for category in known.tolist() if category not in lumped.values())]


_KINDS = (
    *("Ordinal", "OneHot", "RankHot", "BaseN", "Binary", "Gray", "Count"),
    *("BackwardDifference", "Helmert", "Polynomial", "Sum"),
    *("WOE", "Target", "CountTarget", "MEstimate", "JamesStein", "GLMM", "Quantile"),
    *("CatBoost", "LeaveOneOut"),
)

register(_Encoder(), "category_encoders", *(f"{kind}Encoder" for kind in _KINDS))
