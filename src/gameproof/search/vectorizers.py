"""A linear model's weight for each word of a text column, and which rows hold it."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.search.actions import RowRules
from gameproof.search.linear import LinearModel
from gameproof.search.words import WordActions
from gameproof.threat.costs.column import ColumnPrice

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


def word_actions(
    linear: LinearModel, name: Hashable, price: ColumnPrice, rows: Array, bounds: RowRules | None
) -> WordActions:
    """The edits open to `rows` of the linear model's table, in the text column `name`."""
    factors = None if bounds is None or bounds.price_factor is None else bounds.price_factor[rows]
    model, table = linear.model, linear.table.take(rows)
    texts = table.column(name)
    if name in linear.words:
        vocabulary, weights = linear.words[name].index, linear.words[name].to_numpy()
        present = linear.table.bag(name).take(rows).unit_rows(vocabulary)
        return WordActions(
            name, price, texts, present, vocabulary, model.sign * weights, factors=factors
        )
    found = linear.walk.readers[name]
    defaults = CountVectorizer().get_params()
    wanted = _AS_OURS | {key: defaults[key] for key in _TOKENS}
    if (
        len(found) != 1
        or not isinstance(found[0], TfidfVectorizer)
        or any(getattr(found[0], key) != value for key, value in wanted.items())
    ):
        raise InputError(
            f"Prices of words need a linear model that reads column {name!r} as a binary bag of "
            "unit length: one of gameproof's, or TfidfVectorizer(binary=True, use_idf=False) with "
            "its default words."
        )
    vocabulary = pd.Index(found[0].get_feature_names_out(), object)
    scores = linear.category_scores(
        [(name, text) for text in ["", *vocabulary]]
    )  # a text of one word scores its weight
    present = found[0].transform(texts.fillna("")) if len(rows) else (0, len(vocabulary))
    # The vectorizer lowers "İ" to "i" and a dot that ends the word. Rewording must split it so too.
    written = texts.fillna("").astype(str)
    savings = written.str.count("İ").to_numpy(float) * (price.drop_word or 0)
    if factors is not None:
        savings = savings * np.where(np.isinf(factors), 0, factors)
    texts = written.str.replace("İ", "İ".lower())
    weights = scores[1:] - scores[0]
    return WordActions(
        name, price, texts, sparse.csr_array(present), vocabulary, weights, savings, factors
    )
