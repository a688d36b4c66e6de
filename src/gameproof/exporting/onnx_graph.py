"""A rule as an ONNX model in double precision, and that model run in onnxruntime."""

import json
from functools import partial, reduce
from importlib.metadata import version
from itertools import count

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from gameproof._util.errors import InputError, quoted
from gameproof.exporting.checking import Draft
from gameproof.exporting.rule import TINY, Category, Feature, Group, Number, Rule, Scorer, Sum
from gameproof.models.forest import Forest

EMPTY_TEXT = "\uffff"  # a string tensor has no null, and Unicode keeps this out of all real text
_ML = "ai.onnx.ml"
# From ML opset 5 on, trees give doubles. The older TreeEnsembleRegressor rounds its sum to float.
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
_OUTPUTS = ("score", "decision", "check")


def onnx_draft(rule: Rule) -> Draft:
    """Each input and output has the shape (n_rows,). The metadata says which column an input is."""
    try:
        content = _model(rule).SerializeToString()
    except UnicodeError as error:
        raise InputError(
            f"ONNX holds only valid Unicode in names and categories: {error}"
        ) from None
    return Draft(content, partial(run, content))


def run(content: bytes, rows: pd.DataFrame) -> pd.DataFrame:
    """The answers of an exported file for raw rows, with None where no check is asked for."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    feed = {
        each.name: rows[columns[each.name]].to_numpy(object, na_value=EMPTY_TEXT)
        if each.type == "tensor(string)"
        else rows[columns[each.name]].to_numpy(np.float64, na_value=np.nan)
        for each in session.get_inputs()
    }
    answers = pd.DataFrame(dict(zip(_OUTPUTS, session.run(None, feed), strict=False)))
    return answers.replace({"check": {"": None}})


class _Graph:
    """Collects nodes. A tensor is known by its name, and `inputs` has that of each raw column."""

    def __init__(self, columns: list[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, str] = {}
        # All tensors share one space of names, and "" stands for no tensor.
        self._taken = {*columns, *_OUTPUTS, ""}
        for column in columns:
            spare = (column.replace("\0", "_") + "_" * length for length in count(1))
            is_reserved = column in (*_OUTPUTS, "") or "\0" in column  # which ends a name in C
            name = next(n for n in spare if n not in self._taken) if is_reserved else column
            self.inputs[column] = name
            self._taken.add(name)
        self._names = (name for n in count() if (name := f"t{n}") not in self._taken)

    def __call__(self, operator: str, *inputs: str, **attributes: object) -> str:
        """Add a node, and name its output. An attribute that is an array becomes a tensor."""
        node = helper.make_node(operator, inputs, [output := next(self._names)])
        node.domain = _ML if operator in ("LabelEncoder", "TreeEnsemble") else ""
        for key, value in attributes.items():
            given = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(key, given))
        self.nodes.append(node)
        return output

    def constant(self, value: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := next(self._names)))
        return name

    def matrix(self, columns: list[str]) -> str:
        """Shape (n_rows, n_columns), from tensors of shape (n_rows,)."""
        axis = self.constant([1])
        return self("Concat", *(self("Unsqueeze", each, axis) for each in columns), axis=1)

    def padded(self, matrix: str, cell: float) -> str:
        """With one more column, which holds `cell` throughout."""
        return self("Pad", matrix, self.constant([0, 0, 0, 1]), self.constant(cell))

    def row_sums(self, matrix: str) -> str:
        return self("ReduceSum", matrix, self.constant([1]), keepdims=0)

    def row_counts(self, flags: str) -> str:
        return self.row_sums(self("Cast", flags, to=onnx.TensorProto.DOUBLE))

    def above_zero(self, numbers: str) -> str:
        return self("Greater", numbers, self.constant(0.0))


def _model(rule: Rule) -> onnx.ModelProto:
    graph = _Graph(list(rule.columns))
    features = graph.matrix([_feature(graph, each) for each in rule.features])
    scores = [_score(graph, each, features) for each in (rule.first, *rule.checks.values())]
    if rule.veto is not None:
        veto = _score(graph, rule.veto, features)
        scores = [graph("Min", score, veto) for score in scores]
    is_refused = graph.above_zero(graph.row_counts(graph("IsInf", features)))
    scores = [graph("Where", is_refused, graph.constant(np.nan), score) for score in scores]

    route = graph.constant(0)  # 0 rejects, 1 accepts, and from 2 on come the checks
    for number, score in reversed(list(enumerate(scores, 1))):
        route = graph("Where", graph.above_zero(score), graph.constant(number), route)
    by_route = {"decision": [*rule.labels, *["check"] * len(rule.checks)]}
    if rule.is_policy:
        by_route["check"] = ["", "", *rule.checks]

    graph.nodes.append(helper.make_node("Identity", scores[:1], ["score"]))
    outputs = [_column("score", onnx.TensorProto.DOUBLE)]
    for name, values in by_route.items():
        choices = graph.constant(np.array(values, object if isinstance(values[0], str) else None))
        graph.nodes.append(helper.make_node("Gather", [choices, route], [name]))
        outputs.append(_column(name, graph.constants[-1].data_type))
    inputs = [
        _column(graph.inputs[name], onnx.TensorProto.STRING if is_text else onnx.TensorProto.DOUBLE)
        for name, is_text in rule.columns.items()
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "gameproof", inputs, outputs, graph.constants),
        opset_imports=_OPSETS,
        producer_name="gameproof",
        producer_version=version("gameproof"),
    )
    columns = json.dumps({name: column for column, name in graph.inputs.items()})
    helper.set_model_props(model, {"columns": columns, "empty_text": EMPTY_TEXT})
    return model


def _column(name: str, element_type: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ["rows"])


def _feature(graph: _Graph, feature: Feature) -> str:
    """Shape (n_rows,): NaN where it is empty, and infinite where the row is refused."""
    if isinstance(feature, Number):
        return _number(graph, feature)
    return _category(graph, feature) if isinstance(feature, Category) else _group(graph, feature)


def _number(graph: _Graph, number: Number) -> str:
    cells = graph.inputs[number.column]
    for code in number.codes:
        is_code = graph("Equal", cells, graph.constant(code))
        cells = graph("Where", is_code, graph.constant(np.nan), cells)
    if number.is_required:
        return graph("Where", graph("IsNaN", cells), graph.constant(np.inf), cells)
    return cells


def _category(graph: _Graph, category: Category) -> str:
    if EMPTY_TEXT in category.known:
        raise InputError(
            f"Column {quoted(category.column)} has the category {EMPTY_TEXT!a}, which stands for "
            "an empty cell in ONNX. Rename it, and fit the model again."
        )
    is_text = category.is_text
    return graph(
        "LabelEncoder",
        graph.inputs[category.column],
        keys_tensor=np.array(
            [*category.known, EMPTY_TEXT if is_text else np.nan], object if is_text else float
        ),
        values_tensor=np.array(category.values[:-1]),
        default_tensor=np.array(category.values[-1:]),
    )


def _group(graph: _Graph, group: Group) -> str:
    cells = graph.matrix([graph.inputs[member] for member in group.members])
    chosen = graph("ArgMax", graph.padded(cells, 0.5), axis=1, keepdims=0)  # the last, if none is 1
    nonzero = graph.row_counts(graph("Not", graph("Equal", cells, graph.constant(0.0))))
    is_valid = graph(
        "And",
        graph("LessOrEqual", nonzero, graph.constant(1.0)),
        graph("Equal", nonzero, graph.row_sums(cells)),
    )
    values = graph("Gather", graph.constant(group.values), chosen)
    return graph("Where", is_valid, values, graph.constant(np.inf))


def _score(graph: _Graph, scorer: Scorer, features: str) -> str:
    """Shape (n_rows,), from the `features` of shape (n_rows, n_features)."""
    if isinstance(scorer, Forest):
        return _forest(graph, scorer, features)
    return graph("Min", *(_sum(graph, each, features) for each in scorer))


def _sum(graph: _Graph, total: Sum, features: str) -> str:
    positions, slopes, empty = np.reshape(total.terms, (-1, 3)).T
    # The intercept is one more term, as onnxruntime drops a lone constant that is neutral in float.
    cells = graph("Gather", features, graph.constant(positions.astype(np.int64)), axis=1)
    cells = graph.padded(cells, 1.0)
    products = graph("Mul", cells, graph.constant([*slopes, total.intercept]))
    terms = graph("Where", graph("IsNaN", cells), graph.constant([*empty, 0.0]), products)
    score = graph.row_sums(terms)
    if total.tie is None:
        return score
    is_tied = graph("LessOrEqual", graph("Abs", score), graph.constant(total.tie))
    return graph("Where", is_tied, graph.constant(TINY), score)


def _forest(graph: _Graph, forest: Forest, features: str) -> str:
    # One operator for all trees would add them in an order that depends on the threads. Many rows
    # share a score, and where that is zero, the last bit decides them all.
    trees = (_tree(graph, forest, root, features) for root in forest.roots.tolist())
    return graph.row_sums(reduce(partial(graph, "Add"), trees))


def _tree(graph: _Graph, forest: Forest, root: int, features: str) -> str:
    """Shape (n_rows, 1): the value of each row's leaf."""
    is_leaf, nodes = forest.feature < 0, [root]
    for node in nodes:
        nodes.extend([] if is_leaf[node] else forest.children[node])
    # The operator lists splits and leaves apart. A lone leaf needs a split that leads to it twice.
    leaves = np.sort([node for node in nodes if is_leaf[node]])
    splits = np.union1d(np.setdiff1d(nodes, leaves), [root])
    children = np.where(is_leaf[splits, None], root, forest.children[splits]).T
    ends = is_leaf[children].astype(int)
    places = np.where(ends, leaves.searchsorted(children), splits.searchsorted(children))
    return graph(
        "TreeEnsemble",
        features,
        n_targets=1,
        tree_roots=[splits.searchsorted(root)],
        nodes_featureids=np.maximum(forest.feature[splits], 0).tolist(),
        nodes_modes=np.zeros(len(splits), np.uint8),  # true if at most the threshold
        nodes_splits=forest.threshold[splits],
        nodes_missing_value_tracks_true=(1 - forest.empty_side[splits]).tolist(),
        nodes_truenodeids=places[0].tolist(),
        nodes_falsenodeids=places[1].tolist(),
        nodes_trueleafs=ends[0].tolist(),
        nodes_falseleafs=ends[1].tolist(),
        leaf_targetids=[0] * len(leaves),
        leaf_weights=forest.value[leaves],
    )
