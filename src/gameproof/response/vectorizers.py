"""A linear model's weight for each word of a text column, and which rows hold it."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from gameproof.costs.feature import ColumnPrice
from gameproof.errors import InputError
from gameproof.response.linear import LinearModel
from gameproof.response.wording import WordMenu
from gameproof.table import Array

_AS_OURS = {"binary": True, "use_idf": False, "norm": "l2"}
_TOKENS = (
    "analyzer",
    "lowercase",
    "ngram_range",
    "preprocessor",
    "strip_accents",
    "token_pattern",
    "tokenizer",
)


def word_menu(model: LinearModel, name: Hashable, price: ColumnPrice, rows: Array) -> WordMenu:
    judge, table = model.judge, model.table.take(rows)
    texts = table.column(name)
    if name in (vocabularies := getattr(judge.classifier, "vocabularies_", {})):
        vocabulary, encoding = vocabularies[name], judge.classifier.encoding_
        weights = judge.sign * judge.classifier.coef_[0][encoding.word_spans[name]]
        return WordMenu(
            name,
            price,
            texts,
            model.table.bag(name).take(rows).unit_rows(vocabulary),
            vocabulary,
            weights,
        )
    found = list(_vectorizers(judge.transformers, name))
    defaults = CountVectorizer().get_params()
    wanted = _AS_OURS | {key: defaults[key] for key in _TOKENS}
    if (
        len(found) != 1
        or type(found[0]) is not TfidfVectorizer
        or any(getattr(found[0], key) != value for key, value in wanted.items())
    ):
        raise InputError(
            f"Prices of words need a linear model that reads column {name!r} as a binary bag of "
            "unit length: one of gameproof's, or TfidfVectorizer(binary=True, use_idf=False) with "
            "its default words."
        )
    vocabulary = pd.Index(found[0].get_feature_names_out(), object)
    scores = model.category_scores(
        [(name, text) for text in ["", *vocabulary]]
    )  # a text of one word scores its weight
    present = found[0].transform(texts.fillna("")) if len(rows) else (0, len(vocabulary))
    return WordMenu(
        name, price, texts, sparse.csr_array(present), vocabulary, scores[1:] - scores[0]
    )


def _vectorizers(steps: list[Any], name: Hashable) -> Iterator[Any]:
    """The first step that each branch applies to the column."""
    for step in steps[:1]:
        if isinstance(step, Pipeline):
            yield from _vectorizers([inner for _, inner in step.steps], name)
        elif isinstance(step, ColumnTransformer):
            known = getattr(step, "feature_names_in_", range(step.n_features_in_))
            names = pd.DataFrame([known], columns=known)
            for _, branch, columns in step.transformers_:
                if branch != "drop" and name in list(
                    np.ravel(_safe_indexing(names, columns, axis=1))
                ):
                    yield from _vectorizers([branch], name)
        else:
            yield step
