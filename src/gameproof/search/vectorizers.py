"""A linear model's weight for each word of a text column, and which rows hold it."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import Binarizer

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.search.counts import CountActions
from gameproof.search.linear import LinearModel
from gameproof.search.row_rules import RowRules
from gameproof.search.words import WordActions
from gameproof.threat.costs.column import ColumnPrice

_TOKENS = (
    "analyzer",
    "input",
    "lowercase",
    "ngram_range",
    "preprocessor",
    "strip_accents",
    "token_pattern",
    "tokenizer",
)


class _Weighting(NamedTuple):
    """What becomes of counts of words. `idf` has the shape (n_words,)."""

    is_binary: bool
    is_unit: bool = False
    idf: Array | None = None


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
    readers = linear.walk.readers[name]
    weighting, vectorizer = _weighting(name, readers), readers[0]
    listed, split = vectorizer.get_feature_names_out(), vectorizer.build_analyzer()
    # A given vocabulary may list what no text can hold, such as a stop word.
    usable = np.flatnonzero([split(word) == [word] for word in listed])
    if not len(usable):
        raise NotExact(f"it can find none of its words in column {name!r}")
    vocabulary = pd.Index(listed[usable], object)
    scores = linear.category_scores([(name, text) for text in ["", *vocabulary]])
    weights = scores[1:] - scores[0]  # a text of one word scores its weight
    written = texts.fillna("").astype(str)
    counts = CountVectorizer.transform(vectorizer, written) if len(rows) else (0, len(listed))
    present = sparse.csr_array(counts)[:, usable]
    # The vectorizer lowers "İ" to "i" and a dot that ends the word. Rewording must split it so too.
    savings = written.str.count("İ").to_numpy(float) * (price.drop_word or 0)
    if factors is not None:
        savings = savings * np.where(np.isinf(factors), 0, factors)
    texts = written.str.replace("İ", "İ".lower())
    if weighting.is_binary and weighting.is_unit and weighting.idf is None:
        return WordActions(name, price, texts, present, vocabulary, weights, savings, factors)
    if np.dtype(vectorizer.dtype).itemsize < 8:
        raise NotExact(f"it counts the words of column {name!r} in fewer than 64 bits")
    squares = None
    if weighting.is_unit:  # which takes the idf out of a text of one word
        idf = np.ones(len(usable)) if weighting.idf is None else weighting.idf[usable]
        weights, squares = weights * idf, idf**2
    present = present.sign() if weighting.is_binary else present
    fields = (name, price, texts, present, vocabulary, weights, savings, factors)
    return CountActions(*fields, squares=squares, is_binary=weighting.is_binary)


def _weighting(name: Hashable, readers: list[BaseEstimator]) -> _Weighting:
    """That of the steps that read a text column. Raises `NotExact` for any but the usual ones."""
    first: BaseEstimator = readers[0] if readers else None
    last: BaseEstimator = readers[-1] if readers else None
    is_chain = not isinstance(first, TfidfVectorizer) and not isinstance(last, CountVectorizer)
    if not isinstance(first, CountVectorizer) or len(readers) > 1 + is_chain:
        raise NotExact(f"the words of column {name!r} are not read by just one vectorizer")
    defaults = CountVectorizer().get_params()
    if changed := [key for key in _TOKENS if getattr(first, key) != defaults[key]]:
        raise NotExact(f"it finds the words of column {name!r} with its own {changed[0]}")
    if last is first and not isinstance(last, TfidfVectorizer):
        return _Weighting(first.binary)
    if isinstance(last, Binarizer) and 0 <= last.threshold < 1:
        return _Weighting(is_binary=True)
    if isinstance(last, TfidfVectorizer | TfidfTransformer) and last.norm != "l1":
        idf = last.idf_ if last.use_idf else None
        if (first.binary or not last.sublinear_tf) and (idf is None or (idf > 0).all()):
            return _Weighting(first.binary, last.norm == "l2", idf)
    raise NotExact(f"its score is not known as a function of the counts of words in {name!r}")
