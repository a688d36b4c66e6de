"""Models that other libraries saved: LightGBM, XGBoost, CatBoost, skops and pickle files."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, listing
from gameproof.models.adapter import ClassifierAdapter
from gameproof.models.file_formats import Format
from gameproof.models.layers import as_classifier
from gameproof.models.registry import adapter_of

# What fitted models hold beyond the types that skops trusts. Whole names, because these packages
# also have functions and classes that run code or write files.
_TRUSTED = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",  # the function inside is checked too
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._classification.f1_score",
    "sklearn.metrics._classification.log_loss",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._ranking.average_precision_score",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
}
_REHEARSAL_SECONDS = 300
_REFUSED = 65  # the exit status of a rehearsal that printed a message


def load_foreign(path: Path, kind: Format) -> BaseEstimator:
    """A fitted binary classifier. Loading a pickle runs whatever code it holds."""
    if kind != "pickle":
        _rehearse(path, kind)
    return _load(path, kind)


def first_line(error: Exception) -> str:
    """A library's complaint, without the time, source line and stack."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"^(\[[\d:]+\] |\(\w+\) )?\S+:\d+: ", "", line)[:200].rstrip(".: ")


def _rehearse(path: Path, kind: Format) -> None:
    """Load the file in another process first: on some damage, the libraries abort or hang."""
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(path), kind]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_REHEARSAL_SECONDS)
    except subprocess.TimeoutExpired:
        raise _damaged(path, kind, "reading it does not end") from None
    if done.returncode == _REFUSED:
        raise InputError(done.stdout.decode(errors="replace").splitlines()[-1])
    if done.returncode:
        raise _damaged(path, kind, "reading it crashes the library")


def _load(path: Path, kind: Format) -> object:
    try:
        return _classifier(_READERS[kind](path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise InputError(
            f"{path}: This model needs the Python package {package!r}. Install it"
            + (f": pip install {package}" if package in ("catboost", "skops", "xgboost") else ".")
        ) from None
    except Exception as error:  # each library fails in ways of its own
        raise _damaged(path, kind, first_line(error)) from None


def _damaged(path: Path, kind: Format, reason: str) -> InputError:
    return InputError(
        f"{path}: This {kind} file is damaged, or from a version that cannot be read here "
        f"({reason}). Save the model again."
    )


def _read_lightgbm(path: Path) -> object:
    text = path.read_text("utf-8-sig")
    if "\nend of parameters" not in text:  # LightGBM would go on without the categories
        raise ValueError("its end is missing")
    return import_module("lightgbm").Booster(model_str=text)


def _read_xgboost(path: Path) -> object:
    return import_module("xgboost").Booster(model_file=bytearray(path.read_bytes()))


def _read_catboost(path: Path) -> object:
    model, content = import_module("catboost").CatBoost(), path.read_bytes()
    if content.startswith(b"CBM1"):
        _require_whole(content)
        return model.load_model(blob=content)
    parsed = json.loads(content)  # CatBoost passes over bad JSON, and over missing leaves
    trees = parsed.get("oblivious_trees", [])
    if len({len(tree["leaf_values"]) / 2 ** len(tree["splits"] or []) for tree in trees}) > 1:
        raise ValueError("its leaves do not fit its trees")
    with TemporaryDirectory() as folder:
        (plain := Path(folder) / "model.json").write_text(
            json.dumps(parsed, ensure_ascii=False), "utf-8"
        )
        return model.load_model(str(plain), "json")


def _require_whole(content: bytes) -> None:
    """CatBoost would fill in what is missing of its tables from whatever its memory holds."""

    def size_at(place: int) -> int:
        return int.from_bytes(content[place : place + 4], "little")

    end = 8 + size_at(4)  # of the trees; the number of tables follows, then each with its size
    if b"static_provider_v1" in content[:end]:
        count, end = size_at(end), end + 4
        for _ in range(min(count, len(content))):
            end += 4 + size_at(end)
    if end > len(content):
        raise ValueError("its end is missing")


def _read_skops(path: Path) -> object:
    skops = import_module("skops.io")
    needed = skops.get_untrusted_types(file=path)
    if others := sorted(set(needed) - _TRUSTED):
        raise InputError(
            f"This skops file holds types that could run code: {listing(others, 20)}. If you "
            "trust them, load it in Python and call gameproof.audit."
        )
    return skops.load(path, trusted=needed)


_READERS: dict[Format, Callable[[Path], object]] = {
    "LightGBM": _read_lightgbm,
    "XGBoost": _read_xgboost,
    "CatBoost": _read_catboost,
    "skops": _read_skops,
    "pickle": lambda path: import_module("joblib").load(path),
}


def _classifier(loaded: object) -> BaseEstimator:
    adapter = adapter_of(loaded, ClassifierAdapter) or ClassifierAdapter()
    model = as_classifier(adapter.from_file(loaded))
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        name = type(model).__name__
        raise InputError(f"The file holds a {name}, which is not a fitted classifier.")
    if len(classes := np.asarray(model.classes_, object).tolist()) != 2 or np.ndim(classes[0]):
        raise InputError(f"The model must decide between two classes, not {listing(classes)}.")
    return model


if __name__ == "__main__":
    try:
        _load(Path(sys.argv[1]), cast(Format, sys.argv[2]))
    except InputError as refusal:
        print("\n" + " ".join(str(refusal).splitlines()), flush=True)
        sys.exit(_REFUSED)
