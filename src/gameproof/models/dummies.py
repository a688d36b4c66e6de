"""The step that turns each group of dummies back into the 0/1 columns that a model reads."""

from dataclasses import replace

import pandas as pd

from gameproof.data.dummies import Dummies, in_groups, member_columns
from gameproof.data.table import Table
from gameproof.models.form import Inputs
from gameproof.models.registry import register
from gameproof.models.steps import StepAdapter, Traces, Walk


class DummyEncoder:
    """Takes the columns `inputs` and gives `outputs`, typed as they are in the table `like`."""

    def __init__(self, outputs: pd.Index, dummies: Dummies, like: Table) -> None:
        self.outputs, self.inputs = outputs, pd.Index(in_groups(outputs, dummies))
        self.dummies, self._like = dummies, like.take(slice(1))

    def transform(self, X: Inputs) -> Inputs:
        """Rows of the same kind as `X`: a pandas or Polars frame, or a `Table`."""
        # `Table.of` would undo how `Model` has spelt the empty cells.
        table = Table(X, X.columns, X) if isinstance(X, pd.DataFrame) else Table.of(X)
        rows = table.assigned(member_columns(table, self.dummies, self._like)).select(self.outputs)
        return rows if X is table else rows.native()


class _Adapter(StepAdapter):
    def follow(self, step: DummyEncoder, traces: Traces, walk: Walk) -> Traces:
        followed: Traces = {}
        for position, trace in traces.items():
            name = step.inputs[position]
            if name not in step.dummies:
                followed[step.outputs.get_loc(name)] = trace
                continue
            members = list(step.dummies[name])
            walk.encodes({position: trace}, {position: [*members]}, takes_unknown=False)
            places = step.outputs.get_indexer(members)  # a model may leave a base level out
            followed |= dict.fromkeys(places[places >= 0].tolist(), replace(trace, is_raw=False))
        return followed


register(_Adapter(), "gameproof", "DummyEncoder")
