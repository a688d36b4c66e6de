"""Random rewordings that honour the prices of words, for the search that only probes a model."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.data.words import Bag, rewritten
from gameproof.models.model import Model, trying_values
from gameproof.models.steps import Walk
from gameproof.search.attacks import Move
from gameproof.search.probing import Sampler
from gameproof.search.row_rules import RowRules
from gameproof.threat.costs.column import ColumnPrice

_SLOTS = 64  # the most edits of one text
_MOST_WORDS = 50_000  # to ask the model about


class WordSampler:
    """Rewords the text column `name`, and leaves the other columns and the budget's rest to `rest`.

    Its own cells come last. Each is a slot for one edit: 0 for none, k to add the k-th best word,
    and −k to drop every use of that word.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        name: Hashable,
        price: ColumnPrice,
        rows: Array,
        bounds: Mapping[Hashable, RowRules],
        rest: Sampler,
    ) -> None:
        self.name, self.price, self.rest = name, price, rest
        self.texts = table.column(name).to_numpy(object)[rows]
        factors = bounds.get(name, RowRules()).price_factor
        self.factors = np.ones(len(rows)) if factors is None else factors[rows]
        words = _best_first(model, table, name)
        self.words = words.to_numpy()
        self.present: sparse.csr_array = table.bag(name).take(rows).unit_rows(words)
        self.present.sort_indices()
        self.cells = np.vstack([rest.cells, np.zeros((_SLOTS, len(rows)))])

    def propose(
        self,
        places: Array,
        parents: Array,
        donors: Array,
        limits: Array,
        random: np.random.Generator,
    ) -> Array:
        count, slots = len(places), parents[-_SLOTS:]
        keeps = (slots != 0) & (random.random(slots.shape) < random.choice([0, 0.7, 0.9], count))
        slots = np.where(keeps, slots, self._drawn(places, random))
        lent = donors[-_SLOTS:]
        slots = np.where((random.random(count) < 0.1) & (lent > 0) & (lent < np.inf), lent, slots)
        shares = np.minimum(random.uniform(0, 2, count), 1) if len(self.rest.cells) else 1
        slots = np.where(self._prices(places, slots) < limits * shares, slots, 0)
        others = parents[:-_SLOTS]
        if len(others):
            left = limits - self._prices(places, slots)[-1]
            others = self.rest.propose(places, others, donors[:-_SLOTS], left, random)
        return np.vstack([others, slots])

    def between(self, places: Array, after: Array, shares: Array) -> Array:
        others = self.rest.between(places, after[:-_SLOTS], shares[:-_SLOTS])
        return np.vstack([others, np.where(shares[-_SLOTS:] < 1, 0, after[-_SLOTS:])])

    def moves(self, places: Array, after: Array) -> list[Move]:
        slots = after[-_SLOTS:].astype(int)
        changed, texts = np.flatnonzero(slots.any(axis=0)), []
        for text, edits in zip(self.texts[places[changed]], slots.T[changed], strict=True):
            dropped, added = self.words[-edits[edits < 0] - 1], self.words[edits[edits > 0] - 1]
            texts.append(rewritten(text, dict.fromkeys(dropped, 0), added.tolist()))
        paid = self._prices(places, slots)[-1, changed]
        own = Move(self.name, changed, np.array(texts, object), paid)
        return [*self.rest.moves(places, after[:-_SLOTS]), own]

    def _drawn(self, places: Array, random: np.random.Generator) -> Array:
        """Edits for all slots. They favor adding the best words, and dropping a row's worst."""
        count, shape = len(places), (_SLOTS, len(places))
        starts, stops = self.present.indptr[places], self.present.indptr[places + 1]
        may_drop, may_add = self.price.drop_word is not None, self.price.add_word is not None
        drop_shares = np.clip(random.uniform(-0.5, 1.5, count), 0, 1) if may_add else 1
        drops = (random.random(shape) < drop_shares) & may_drop & (stops > starts)
        # In the order of rank, or at random with a tail that is now short and now long.
        tails = random.random(shape) * random.uniform(-0.5, 1, count)
        in_order = np.where(drops, drops.cumsum(axis=0), (~drops).cumsum(axis=0))
        sizes = np.where(drops, stops - starts, len(self.words))
        ranks = np.where(random.random(count) < 0.4, in_order, (sizes + 1.0) ** tails).astype(int)
        repeats = ~drops & (random.random(count) < 0.4)  # one word, for models that count
        ranks = np.where(
            repeats, (len(self.words) ** (random.random(count) ** 3)).astype(int), ranks
        )
        slots = np.maximum(ranks, 1)
        is_open = (slots <= sizes) & (drops | may_add)
        drops &= is_open
        slots[drops] = -1 - self.present.indices[(stops - slots)[drops]]
        return np.asarray(slots * is_open)

    def _prices(self, places: Array, slots: Array) -> Array:
        """Of the slots up to each one, in their shape."""
        counts = np.stack([(slots < 0).cumsum(axis=0), (slots > 0).cumsum(axis=0)], axis=-1)
        prices = self.price.word_prices(counts.reshape(-1, 2)).reshape(slots.shape)
        factors = self.factors[places]
        with np.errstate(invalid="ignore"):
            paid = np.where(np.isinf(factors), np.inf, prices * factors)
        return np.where(counts.any(axis=-1), paid, 0)


def _best_first(model: Model, table: Table, name: Hashable) -> pd.Index:
    """The words of the rows and of the model's vectorizers, by how it leans on each alone.

    Among equals, those come first that are most typical of the rows that it accepts.
    """
    walk = Walk(model.features, {name: False})
    walk.to_classifier(model.transformers, model.classifier)
    terms = [term for step in walk.readers[name] for term in getattr(step, "vocabulary_", ())]
    terms += list(getattr(model.classifier, "vocabularies_", {}).get(name, ()))
    bag, accepted = table.bag(name), model.accepts(table)
    balanced = np.where(accepted, 1 / max(accepted.sum(), 1), -1 / max((~accepted).sum(), 1))
    typical = pd.Series(balanced @ bag.present, bag.words)
    typical = typical.reindex(bag.words.union(Bag.of(pd.Series([" ".join(map(str, terms))])).words))
    typical = typical.fillna(0).sort_values(key=abs, ascending=False, kind="stable")[:_MOST_WORDS]
    if typical.empty:
        return typical.index
    places = np.arange(len(typical))
    alone = table.take(0 * places).edited([Edit(name, places, typical.index.to_numpy(object))])
    with trying_values([name]):
        leanings = model.leanings(alone)
    keys = [-typical.to_numpy(), *([] if leanings is None else [-leanings])]
    return typical.index[np.lexsort(keys)]
