"""Read a data file as a threat or a model expects it."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pandas as pd

from gameproof._util.errors import InputError, naming_files
from gameproof.cli.messages import say
from gameproof.data.dataset import MANAGEABLE_BYTES, MANAGEABLE_ROWS
from gameproof.data.dummies import group_of
from gameproof.data.readers.categories import Categories, folded
from gameproof.data.readers.data_file import DataFile, TypedFrame
from gameproof.data.readers.header import spellings
from gameproof.data.readers.kinds import Kind
from gameproof.data.readers.parquet import Parquet
from gameproof.data.readers.partitions import Partitioned
from gameproof.fitted import FittedModel
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.formulas.amounts import numeric_inputs
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.stakes import stake_formulas
from gameproof.threat.threat import Threat

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
_DESCRIBED_ROWS = 1_000_000


def label_of(threat: Threat, source: Path) -> str:
    if threat.label is None:
        raise InputError(
            f"{source}: The threat does not say which column holds the true labels. "
            'Put a line such as label = "Status" at the top of the threat file.'
        )
    return threat.label


def read_rows(
    path: Path, expected: Mapping[str, Kind], source: str, client: "Client | None"
) -> TypedFrame:
    """Just the `expected` columns."""
    return _rows_of(DataFile(path, expected, source, others=False, note=say), client)


def _rows_of(file: DataFile, client: "Client | None") -> TypedFrame:
    """A Dask frame for the workers of a `client` or for a large folder, and otherwise pandas."""
    if client is not None:
        return Partitioned(file, client).rows()
    if file.path.is_dir() and _is_large(file):
        if find_spec("dask") is not None:
            return Partitioned(file, None).rows()
        file.note(
            "All rows are read into memory. With the extra [dask] they are read in partitions."
        )
    return file.read()


def _is_large(file: DataFile) -> bool:
    source = file.source
    return isinstance(source, Parquet) and (
        source.rows > MANAGEABLE_ROWS or source.size > MANAGEABLE_BYTES
    )


def described_rows(path: Path, expected: Mapping[str, Kind]) -> TypedFrame:
    """All columns. Of a large folder, the frame holds a sample from each partition."""
    file = DataFile(path, expected, note=say)
    source = file.source
    if not (path.is_dir() and isinstance(source, Parquet)):
        return file.read()
    share = min(_DESCRIBED_ROWS / source.rows, MANAGEABLE_BYTES / source.size)
    if share >= 1:
        return file.read()
    table = Partitioned(file, None)
    frame = pd.concat(
        table.map_partitions(lambda part: part.sample(frac=share, random_state=0).sort_index())
    )
    file.note(f"The comments describe a sample of {len(frame):,} of {source.rows:,} rows.")
    return TypedFrame(frame, table.kinds, source.rows)


def training_rows(
    path: Path,
    threat: Threat,
    source: Path,
    needed: Mapping[str, Kind],
    categorical: Sequence[str],
    order_by: str | None,
    by: str | None,
    client: "Client | None",
    lazily: bool,
) -> TypedFrame:
    """All columns. Ignored ones must exist too, because a misspelling would leak the real one.

    `needed` are those of the model to compare with. A large folder is read `lazily`, or whole.
    """
    expected: dict[str, Kind] = {
        name: [] if _is_among(by, [name]) else "unused" for name in threat.ignore
    }
    if threat.person is not None:
        expected[threat.person] = "text"  # long numbers would lose their last digits
    if order_by is not None:
        expected[order_by] = "anything"
    expected |= threat_columns(threat, path) | dict.fromkeys(categorical, "text")
    declared = [*threat.ignore, *(name for name, kind in expected.items() if kind == "prose")]
    for name, kind in needed.items():
        if kind == "numbers" and name in categorical:
            raise InputError(f"The --current model reads {name!r} as numbers, not --categorical.")
        if kind or expected.setdefault(name, "anything") == "unused":
            expected[name] = kind
    options = {"--categorical": categorical, "--order-by": order_by, "--current": needed}
    whose = " or ".join([str(source), *filter(options.get, options)])
    file = DataFile(path, expected, whose, note=say)
    rows = file.read() if client is None and not lazily else _rows_of(file, client)
    for name in free_text(rows, declared):
        raise InputError(
            f"{path}: Column {name!r} looks like free text. List it under text or ignore in "
            f"{source}, or add --categorical {name!r}."
        )
    if rows.starts and not _is_large(file):
        return TypedFrame(rows.frame.compute(), rows.kinds, rows.count)
    return rows


def free_text(rows: TypedFrame, declared: Collection[str] = ()) -> list[str]:
    return [name for name, kind in rows.kinds.items() if kind == "prose" and name not in declared]


def testing_rows(
    path: Path,
    training: TypedFrame,
    threat: Threat,
    wanted: Collection[str],
    client: "Client | None",
) -> TypedFrame:
    """The columns of the training rows, each read the same way. Of ignored ones, the `wanted`."""
    expected = {name: kind for name, kind in training.kinds.items() if kind != "unused"}
    for name in set(threat.ignore).difference(threat_columns(threat, path), wanted):
        expected.pop(name, None)
    rows = read_rows(path, expected, "the training data", client)
    names = list(training.kinds)
    return replace(rows, frame=rows.transformed(lambda frame: frame.reindex(columns=names)))


def grouping(by: str | None, rows: TypedFrame, path: Path) -> str | None:
    """The column that --by names, in the letter case in which it was read."""
    if by is None:
        return None
    with naming_files(path):
        (name,) = spellings(list(rows.kinds), [by], "--by")
    return name


def own_columns(model: FittedModel, threat: Threat, path: Path) -> dict[str, Kind]:
    """What auditing one of gameproof's models takes."""
    labels: dict[str, Kind] = dict.fromkeys(_names([threat.label]), model.classes_.tolist())
    return threat_columns(threat, path) | model_columns(model, path) | labels


def threat_as_spelt(threat: Threat, kinds: Mapping[str, Kind]) -> Threat:
    """The threat with its favorable label and its categories in the letter case of the data."""
    threat = deepcopy(threat)
    threat.favorable = spelt_as_in(kinds.get(str(threat.label), []), [threat.favorable])[0]
    if isinstance(threat.cost, FeatureCost):
        prices = {name: dict(price) for name, price in threat.cost.prices.items()}
        for name, price in prices.items():
            named = ColumnPrice.model_validate(price).named_categories
            claims = spelt_as_in(kinds.get(name, []), named)
            if named and len(set(claims)) == len(named):
                prices[name] = _respelt(price, dict(zip(named, claims, strict=True)))
        threat.cost = FeatureCost(prices)
    return threat


def _respelt(price: dict[str, Any], spelt: Mapping[Any, Any]) -> dict[str, Any]:
    """A column's keys, with each category that they name as in `spelt`."""

    def keyed(table: object) -> object:
        if not isinstance(table, Mapping):
            return table
        return {spelt[category]: keyed(value) for category, value in table.items()}

    price = price | {key: keyed(price[key]) for key in ("switch", "switch_from") if key in price}
    if order := price.get("order"):
        price["order"] = [spelt[category] for category in order]
        for key in price.keys() & {"min", "max", "missing"}:
            price[key] = "stays" if price[key] == "stays" else spelt.get(price[key], price[key])
    return price


def spelt_as_in(kind: Kind, values: Iterable[T]) -> list[T]:
    """The values in the letter case in which a column of this kind holds them."""
    known = Categories([v for v in kind if isinstance(v, str)] if isinstance(kind, list) else [])
    return [cast(T, known.spelt(v)) if isinstance(v, str) else v for v in values]


def threat_columns(threat: Threat, path: Path) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys(_names(threat.cost.named_columns()), "numbers")
    if isinstance(threat.cost, FeatureCost):
        for name in kinds:
            price = ColumnPrice.model_validate(threat.cost.prices[name])
            if price.is_categorical:
                kinds[name] = "text" if _differ_only_in_case(price.named_categories) else []
            elif not (price.slides or price.empty):
                kinds[name] = "anything"
    stakes = [] if isinstance(threat.stakes, str) else _names(threat.stakes.values())
    prices = threat.cost.prices.values() if isinstance(threat.cost, FeatureCost) else []
    amounts = [text for p in prices for text in ColumnPrice.model_validate(p).formulas.values()]
    columns = _named_in([*(threat.derived or {}).values(), *stakes, *amounts], path)
    gain = threat.gain_formula(_named_in(_names([threat.gain]), path))
    numbers: list[object] = [threat.weight] if gain else [threat.gain, threat.weight]
    for formula in (
        *([gain] if gain else []),
        *stake_formulas(threat.stakes, columns).values(),
        *threat.cost.formulas(columns),
    ):
        for name in _names(formula.inputs):
            kinds.setdefault(name, "anything")
        numbers += numeric_inputs(formula)
    for derived, formula in threat.formulas(columns).items():
        for name in _names([derived, *formula.inputs]):
            kinds.setdefault(name, "anything")
        numbers += [*formula.numeric, *[derived] * (not (formula.literals or formula.is_lookup))]
    kinds = condition_columns([*threat.constraints], threat, path) | kinds
    kinds |= dict.fromkeys(_names(numbers), "numbers")
    kinds |= dict.fromkeys(_names(threat.text_columns()), "prose")
    kinds = {name: kind for name, kind in kinds.items() if name not in threat.groups}
    kinds |= dict.fromkeys(_names(group_of(threat.groups)), "numbers")
    return kinds | {name: [] for name in _names([threat.label])}


def condition_columns(texts: list[str], threat: Threat, path: Path) -> dict[str, Kind]:
    """The columns that rules or constraints read, of whatever kind."""
    columns, kinds = _named_in(texts, path), dict[str, Kind]()
    for text in texts:
        with suppress(InputError):  # the audit says what is wrong with it
            formula = Formula.parse(text, columns)
            kinds |= {name: [] for name in _names(formula.inputs)}
            for atom in formula.atoms():
                kinds |= dict.fromkeys(_names(atom.inputs if atom.literals else ()), "text")
            kinds |= dict.fromkeys(_names(formula.numeric), "numbers")
    return {name: kind for name, kind in kinds.items() if name not in threat.groups}


def _named_in(formulas: list[str], path: Path) -> list[str]:
    """The file's columns that the formulas may mean, in the letter case that those use."""
    if not (text := "\n".join(formulas)):
        return []
    found = (re.findall(re.escape(name), text, re.IGNORECASE) for name in DataFile(path).columns)
    return list({spelling for spellings in found for spelling in spellings})


def audited_columns(
    path: Path, expected: Mapping[str, Kind], by: str | None, client: "Client | None"
) -> TypedFrame:
    """All columns, since one that the model reads may be computed from one that it does not."""
    source = "the model or the threat"
    if by is not None and not _is_among(by, expected):
        expected, source = {**expected, by: []}, "the model, the threat or --by"
    try:
        return _rows_of(DataFile(path, expected, source, note=say), client)
    except InputError as error:
        rows = read_rows(path, expected, source, client)
        say(f"{error} So only the columns of the model and the threat are searched for followers.")
        return rows


def model_columns(model: FittedModel, path: Path) -> dict[str, Kind]:
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path}: The model was trained without column names, so it cannot find its columns "
            "in a file. Train it on a data frame, or use it from Python."
        )
    kinds: dict[Hashable, Kind] = {
        name: known or "text" for name, known in model.categories_.items()
    }
    kinds |= dict.fromkeys(model.threat.text_columns(), "prose")
    return {name: kinds.get(name, "numbers") for name in model.feature_names_in_}


def _differ_only_in_case(categories: list[object]) -> bool:
    spellings = set(map(str, categories))
    return len(set(map(folded, spellings))) < len(spellings)


def _is_among(name: str | None, names: Iterable[str]) -> bool:
    return name is not None and name.casefold() in map(str.casefold, names)


def _names(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]
