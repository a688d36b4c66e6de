"""The cells of the changeable columns in a search over trees: their prices, and those allowed."""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner
from gameproof.data.table import Array
from gameproof.threat.costs.empty import kind_count, kind_of
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    INTEGER,
    PATHS,
    START,
    claim_price,
    number_price,
    path_price,
    start_of,
)

FIRST, LAST, EMPTY_OK, ORIGIN, POINT = range(5)  # a column's state
SET, WORDS = FIRST, LAST  # of one in sets: its row in `allowed`, and how much is in use


class Grid(NamedTuple):
    """How the changeable columns meet the forest. Column j's cells start at `starts[j]`.

    The first three fields are the action set's. `lowest` and `highest` hold numeric cells' ends.
    A categorical column's cells come by price: `lowest` holds their codes, and `places` each code's
    cell. A node's `owner` is its column, or −1. Cells up to `cut` go to the side `low_side`, and
    the empty cell to `empty_side`. But categories are `in_sets`, as is a number that some node
    splits in several places: there the words of `sides` from `cut` on hold a bit for each cell.

    A number has a cell for each kind of empty, and is in sets if that makes several. For those,
    `lowest` is the marked NaN, and `highest` what the model sees.

    Each number's price is raised to `power` before the columns are added up. If that is infinite,
    the dearest column alone counts, and so what a row can afford is a box.
    """

    rules: Array
    offsets: Array
    claim_prices: Array
    starts: Array
    lowest: Array
    highest: Array
    places: Array
    in_sets: Array
    owner: Array
    cut: Array
    low_side: Array
    empty_side: Array
    sides: Array
    power: float = 1.0


class Work(NamedTuple):
    price: Array  # per cell: of reaching it
    value: Array  # what the column then holds
    landing: Array  # the first cell from here outward that holds a whole number, if it must
    allowed: Array  # sets of cells as bits: one per column, then one per depth
    state: Array
    nodes: Array  # the row's pruned forest: original node, then both children (negative: a leaf)
    roots: Array
    stack: Array
    trail: Array  # per move on a path: its node, side and the move before; then its prices
    trail_prices: Array
    keys: Array  # those of a column, direction and bin of price that one tree has, in order
    leaf_rises: Array  # per key: the tree's best rise, and its dearest move
    leaf_moves: Array
    rises: Array  # per column, direction and bin of price
    witnesses: Array
    table: Array
    cell_rises: Array  # per cell of a box: what entering it adds, and what a split there settles
    cell_slack: Array
    ceilings: Array  # per depth: no point from there down scores more


@inner
def _cell_of(grid: Grid, first: int, last: int, value: float) -> int:
    while first < last:
        middle = (first + last + 1) // 2
        first, last = (middle, last) if grid.lowest[middle] <= value else (first, middle - 1)
    return first


@inner
def _first_empty(grid: Grid, column: int) -> int:
    return int(grid.starts[column + 1] - kind_count(grid.offsets, column))


@inner
def _is_code(grid: Grid, column: int, value: float) -> bool:
    is_code = False
    for k in range(_first_empty(grid, column), grid.starts[column + 1]):
        is_code |= grid.highest[k] == value
    return is_code and abs(value) < 2.0**53  # beyond that, a step of one leads nowhere


@inner
def price_cells(grid: Grid, work: Work, column: int, cell: float, budget: float) -> None:
    """Fill in the price of every affordable cell of a number, and allow them all."""
    rule, state = grid.rules[column], work.state[column]
    first, empty = grid.starts[column], _first_empty(grid, column)
    start, blank = start_of(rule, cell), number_price(rule, cell, math.nan)
    for k in range(empty, grid.starts[column + 1]):
        work.price[k], work.value[k] = blank, grid.lowest[k]
    own = empty + kind_of(cell, grid.offsets, column) if math.isnan(cell) else empty
    state[EMPTY_OK] = math.isnan(cell) or blank < budget
    state[FIRST], state[LAST], state[ORIGIN], state[POINT] = first + 1, first, first, own
    entry = number_price(rule, cell, start)  # of filling an empty cell
    if math.isnan(start) or (math.isnan(cell) and not entry < budget):
        return
    origin = state[FIRST] = state[LAST] = state[ORIGIN] = _cell_of(grid, first, empty - 1, start)
    work.price[origin], work.value[origin], work.landing[origin] = entry, start, origin
    state[POINT] = own if math.isnan(cell) else origin
    for step in (1, -1):
        for k in range(origin + step, empty if step > 0 else first - 1, step):
            value = grid.lowest[k] if step > 0 else grid.highest[k]
            if rule[INTEGER]:
                value = np.ceil(value) if step > 0 else np.floor(value)
                while _is_code(grid, column, value):
                    value += step
            price = number_price(rule, cell, value)
            if 1 < grid.power < math.inf:
                price **= grid.power
            if not price < budget:
                break
            work.price[k], work.value[k] = price, value
            work.landing[k] = _cell_of(grid, first, empty - 1, value) if rule[INTEGER] else k
            state[LAST if step > 0 else FIRST] = k


@inner
def allow_as_set(grid: Grid, work: Work, column: int) -> None:
    """Turn a number's range of allowed cells into bits."""
    state, first, empty = work.state[column], grid.starts[column], _first_empty(grid, column)
    words = (grid.starts[column + 1] - 1 - first) // 64 + 1
    for word in range(words):
        work.allowed[column, word] = 0
    for cell in range(state[FIRST], state[LAST] + 1):
        if work.landing[cell] == cell:
            work.allowed[column, (cell - first) >> 6] |= 1 << ((cell - first) & 63)
    for cell in range(empty, grid.starts[column + 1]):
        if state[EMPTY_OK] and (state[POINT] < empty or state[POINT] == cell):
            work.allowed[column, (cell - first) >> 6] |= 1 << ((cell - first) & 63)
    state[SET], state[WORDS] = column, words


@inner
def _claim_price(grid: Grid, column: int, cell: int) -> float:
    return claim_price(grid.rules[column], _listed(grid, column, cell))


@inner
def allow_categories(grid: Grid, work: Work, column: int, code: float, budget: float) -> None:
    """Stand on the row's own, and allow those it can afford. They are priced when they are met."""
    first, state = grid.starts[column], work.state[column]
    affordable = 0
    stop = 0 if code == grid.rules[column, START] else grid.starts[column + 1] - first
    while affordable < stop:
        middle = (affordable + stop) // 2
        price = _claim_price(grid, column, first + middle)
        affordable, stop = (middle + 1, stop) if price < budget else (affordable, middle)
    own = grid.places[first + int(code)]
    work.price[own], work.value[own] = 0.0, code
    state[SET], state[WORDS], state[POINT] = column, (affordable + 63) // 64, own
    for word in range(state[WORDS]):
        left = affordable - 64 * word
        work.allowed[column, word] = -1 if left >= 64 else (1 << left) - 1
    if grid.rules[column, PATHS]:
        _price_paths(grid, work, column, int(code), affordable, budget)


@inner
def _listed(grid: Grid, column: int, cell: int) -> float:
    return float(grid.claim_prices[grid.offsets[column] + int(grid.lowest[cell])])


@inner
def _price_paths(grid: Grid, work: Work, column: int, own: int, count: int, budget: float) -> None:
    """Price the cells that are listed at zero among the first `count`. Forbid those too dear."""
    rule, first = grid.rules[column], grid.starts[column]
    for place in range(count):
        cell, code = first + place, int(grid.lowest[first + place])
        if _listed(grid, column, cell):
            break
        if code != own:
            price = claim_price(rule, path_price(rule, grid.claim_prices, 0.0, own, code))
            work.price[cell], work.value[cell] = price, code
            if not price < budget:
                work.allowed[column, place >> 6] &= ~(1 << (place & 63))


@inner
def _cheapest_by_path(grid: Grid, work: Work, node: int, side: int) -> int:
    """As `cheapest_cell`. Cells listed at zero are in no order, so all count, and the next one."""
    column, best = grid.owner[node], -1
    cell = _next_allowed(grid, work, node, side, grid.starts[column], 1)
    while cell >= 0:
        is_listed = _listed(grid, column, cell) > 0
        if is_listed:
            work.price[cell], work.value[cell] = _claim_price(grid, column, cell), grid.lowest[cell]
        if best < 0 or work.price[cell] < work.price[best]:
            best = cell
        cell = -1 if is_listed else _next_allowed(grid, work, node, side, cell + 1, 1)
    return best


@inner
def side_taken(grid: Grid, node: int, cell: int) -> int:
    column = grid.owner[node]
    if grid.in_sets[column]:
        place = cell - grid.starts[column]
        return int(grid.sides[grid.cut[node] + (place >> 6)] >> (place & 63) & 1)
    if cell == grid.starts[column + 1] - 1:
        return int(grid.empty_side[node])
    return int(grid.low_side[node] ^ (cell > grid.cut[node]))


@inner
def _allowed_on(grid: Grid, work: Work, node: int, side: int, word: int) -> int:
    """One word of the allowed cells that go to this side."""
    allowed = work.allowed[work.state[grid.owner[node], SET], word]
    return int(allowed & (grid.sides[grid.cut[node] + word] ^ (side - 1)))


@inner
def _next_allowed(grid: Grid, work: Work, node: int, side: int, cell: int, step: int) -> int:
    """The first allowed cell on this side, going up or down a set from `cell` itself. Or −1."""
    column = grid.owner[node]
    word, place = divmod(cell - grid.starts[column], 64)
    ahead = -1 << place if step > 0 else ~(-2 << place)
    while 0 <= word < work.state[column, WORDS]:
        bits = _allowed_on(grid, work, node, side, word) & ahead
        if bits:
            bits, place = bits & -bits if step > 0 else bits, 0
            for half in (32, 16, 8, 4, 2, 1):  # find the highest bit
                place += half if bits >> (place + half) else 0
            return int(grid.starts[column] + 64 * word + place)
        word, ahead = word + step, -1
    return -1


@inner
def cheapest_cell(grid: Grid, work: Work, node: int, side: int) -> int:
    """The cheapest allowed cell on the side of a node where the point is not, or −1."""
    column = grid.owner[node]
    first, last, best = work.state[column, FIRST], work.state[column, LAST], -1
    if grid.rules[column, CATEGORICAL]:
        if grid.rules[column, PATHS]:
            return _cheapest_by_path(grid, work, node, side)
        best = _next_allowed(grid, work, node, side, grid.starts[column], 1)
        if best >= 0:
            work.value[best] = grid.lowest[best]
            work.price[best] = _claim_price(grid, column, best)
        return best
    origin, empty = work.state[column, ORIGIN], _first_empty(grid, column)
    if grid.in_sets[column]:  # prices rise both ways from the origin
        for cell, step in ((origin, 1), (origin, -1), (empty, 1)):
            found = _next_allowed(grid, work, node, side, cell, step)
            if found >= 0 and (best < 0 or work.price[found] < work.price[best]):
                best = found
        return best
    if side == grid.low_side[node]:
        last = min(last, grid.cut[node])
    else:
        first = max(first, grid.cut[node] + 1)
    if first <= last:
        best = work.landing[min(max(origin, first), last)]
        best = best if first <= best <= last else -1
    takes_empty = work.state[column, EMPTY_OK] and side == grid.empty_side[node]
    return empty if takes_empty and (best < 0 or work.price[empty] < work.price[best]) else best


@inner
def restrict(grid: Grid, work: Work, node: int, side: int, depth: int) -> None:
    """Allow only the cells on one side of a node, from `depth` on."""
    column = grid.owner[node]
    state = work.state[column]
    if side_taken(grid, node, state[POINT]) != side:
        state[POINT] = cheapest_cell(grid, work, node, side)
    if grid.in_sets[column]:
        narrowed = len(work.state) + depth
        for word in range(state[WORDS]):
            work.allowed[narrowed, word] = _allowed_on(grid, work, node, side, word)
        state[SET] = narrowed
    else:
        state[EMPTY_OK] &= side == grid.empty_side[node]
        if side == grid.low_side[node]:
            state[LAST] = min(state[LAST], grid.cut[node])
        else:
            state[FIRST] = max(state[FIRST], grid.cut[node] + 1)
