"""Branch and bound for the cheapest point that a forest accepts, or its best point within a budget.

A changeable column is cut into cells on which every tree is constant; its last cells are the empty
ones. The search keeps a set of allowed cells per column and stands on the cheapest of each. Two
bounds prune it: each tree's best affordable leaf, and a knapsack that shares the budget between
the columns, with each better leaf charged to its dearest move. In a box nothing is shared, and a
bound that counts losses too takes their place.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.models.forest import Forest, side_of
from gameproof.threat.costs.empty import kind_count, kind_of
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    INTEGER,
    PATHS,
    START,
    TIE,
    apply_row_rules,
    claim_price,
    number_price,
    path_price,
    start_of,
)

_BINS = 32
_FIRST, _LAST, _EMPTY_OK, _ORIGIN, _POINT = range(5)  # a column's state
_SET, _WORDS = _FIRST, _LAST  # of one in sets: its row in `allowed`, and how much is in use
_MOST_DEPTH = 4096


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


class _Work(NamedTuple):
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


@kernel()
def search_rows(
    forest: Forest,
    grid: Grid,
    matrix: Array,
    before: Array,
    bounded: Array,
    row_rules: Array,
    budgets: Array,
    goals: Array,
    most_nodes: int,
    polish_nodes: int,
) -> tuple[Array, Array, Array, Array]:
    """Each row's cells after its best plan, the plan's score and price, and an open bound.

    No point that the search left open scores above that bound. It is −∞ if the plan is proven.
    With a finite goal the plan is the cheapest that scores that much, and an infinite price means
    none; the search ends `polish_nodes` after the first. With an infinite goal it scores highest.
    Each row writes its `row_rules` for the `bounded` columns into `grid.rules`.
    """
    width, size, total = len(grid.rules), len(forest.feature), grid.starts[-1]
    words = 0
    for column in range(width):
        if grid.in_sets[column]:
            words = max(words, (grid.starts[column + 1] - grid.starts[column] + 63) // 64)
    work = _Work(
        np.empty(total),
        np.empty(total),
        np.empty(total, np.int64),
        np.empty((width + _MOST_DEPTH + 1, words), np.int64),
        np.empty((width, 5), np.int64),
        np.empty((size, 3), np.int64),
        np.empty(len(forest.roots), np.int64),
        np.empty((size + 1, 2), np.int64),
        np.empty((size + 1, 3), np.int64),
        np.zeros((size + 1, 3)),
        np.empty(width * 2 * _BINS, np.int64),
        np.zeros(width * 2 * _BINS),
        np.empty(width * 2 * _BINS, np.int64),
        np.zeros((width, 2, _BINS + 1)),
        np.empty((width, 2, _BINS + 1), np.int64),
        np.empty((width + 1, _BINS + 1)),
        np.zeros(total),
        np.zeros(total),
        np.full(_MOST_DEPTH + 1, np.inf),
    )
    path = np.empty((_MOST_DEPTH, 8), np.int64)
    after = before.copy()
    scores, prices = np.empty(len(matrix)), np.empty(len(matrix))
    open_bounds = np.empty(len(matrix))
    for row in range(len(matrix)):
        budget = budgets[row] * (1 - TIE)
        apply_row_rules(grid.rules, bounded, row_rules, row)
        for column in range(width):
            if grid.rules[column, CATEGORICAL]:
                _allow_categories(grid, work, column, before[column, row], budget)
            else:
                _price_cells(grid, work, column, before[column, row], budget)
                if grid.in_sets[column]:
                    _allow_as_set(grid, work, column)
        trees, fixed = _prune(forest, grid, work, matrix, row)
        scores[row], prices[row], open_bounds[row] = _search(
            forest,
            grid,
            work,
            path,
            after,
            row,
            trees,
            fixed,
            budget,
            goals[row],
            most_nodes,
            polish_nodes,
        )
    return after, scores, prices, open_bounds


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
def _price_cells(grid: Grid, work: _Work, column: int, cell: float, budget: float) -> None:
    """Fill in the price of every affordable cell of a number, and allow them all."""
    rule, state = grid.rules[column], work.state[column]
    first, empty = grid.starts[column], _first_empty(grid, column)
    start, blank = start_of(rule, cell), number_price(rule, cell, math.nan)
    for k in range(empty, grid.starts[column + 1]):
        work.price[k], work.value[k] = blank, grid.lowest[k]
    own = empty + kind_of(cell, grid.offsets, column) if math.isnan(cell) else empty
    state[_EMPTY_OK] = math.isnan(cell) or blank < budget
    state[_FIRST], state[_LAST], state[_ORIGIN], state[_POINT] = first + 1, first, first, own
    entry = number_price(rule, cell, start)  # of filling an empty cell
    if math.isnan(start) or (math.isnan(cell) and not entry < budget):
        return
    origin = state[_FIRST] = state[_LAST] = state[_ORIGIN] = _cell_of(grid, first, empty - 1, start)
    work.price[origin], work.value[origin], work.landing[origin] = entry, start, origin
    state[_POINT] = own if math.isnan(cell) else origin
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
            state[_LAST if step > 0 else _FIRST] = k


@inner
def _allow_as_set(grid: Grid, work: _Work, column: int) -> None:
    """Turn a number's range of allowed cells into bits."""
    state, first, empty = work.state[column], grid.starts[column], _first_empty(grid, column)
    words = (grid.starts[column + 1] - 1 - first) // 64 + 1
    for word in range(words):
        work.allowed[column, word] = 0
    for cell in range(state[_FIRST], state[_LAST] + 1):
        if work.landing[cell] == cell:
            work.allowed[column, (cell - first) >> 6] |= 1 << ((cell - first) & 63)
    for cell in range(empty, grid.starts[column + 1]):
        if state[_EMPTY_OK] and (state[_POINT] < empty or state[_POINT] == cell):
            work.allowed[column, (cell - first) >> 6] |= 1 << ((cell - first) & 63)
    state[_SET], state[_WORDS] = column, words


@inner
def _claim_price(grid: Grid, column: int, cell: int) -> float:
    return claim_price(grid.rules[column], _listed(grid, column, cell))


@inner
def _allow_categories(grid: Grid, work: _Work, column: int, code: float, budget: float) -> None:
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
    state[_SET], state[_WORDS], state[_POINT] = column, (affordable + 63) // 64, own
    for word in range(state[_WORDS]):
        left = affordable - 64 * word
        work.allowed[column, word] = -1 if left >= 64 else (1 << left) - 1
    if grid.rules[column, PATHS]:
        _price_paths(grid, work, column, int(code), affordable, budget)


@inner
def _listed(grid: Grid, column: int, cell: int) -> float:
    return float(grid.claim_prices[grid.offsets[column] + int(grid.lowest[cell])])


@inner
def _price_paths(grid: Grid, work: _Work, column: int, own: int, count: int, budget: float) -> None:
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
def _cheapest_by_path(grid: Grid, work: _Work, node: int, side: int) -> int:
    """As `_cheapest`. Cells listed at zero are in no order, so all count, and the next one."""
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
def _side(grid: Grid, node: int, cell: int) -> int:
    column = grid.owner[node]
    if grid.in_sets[column]:
        place = cell - grid.starts[column]
        return int(grid.sides[grid.cut[node] + (place >> 6)] >> (place & 63) & 1)
    if cell == grid.starts[column + 1] - 1:
        return int(grid.empty_side[node])
    return int(grid.low_side[node] ^ (cell > grid.cut[node]))


@inner
def _allowed_on(grid: Grid, work: _Work, node: int, side: int, word: int) -> int:
    """One word of the allowed cells that go to this side."""
    allowed = work.allowed[work.state[grid.owner[node], _SET], word]
    return int(allowed & (grid.sides[grid.cut[node] + word] ^ (side - 1)))


@inner
def _next_allowed(grid: Grid, work: _Work, node: int, side: int, cell: int, step: int) -> int:
    """The first allowed cell on this side, going up or down a set from `cell` itself. Or −1."""
    column = grid.owner[node]
    word, place = divmod(cell - grid.starts[column], 64)
    ahead = -1 << place if step > 0 else ~(-2 << place)
    while 0 <= word < work.state[column, _WORDS]:
        bits = _allowed_on(grid, work, node, side, word) & ahead
        if bits:
            bits, place = bits & -bits if step > 0 else bits, 0
            for half in (32, 16, 8, 4, 2, 1):  # find the highest bit
                place += half if bits >> (place + half) else 0
            return int(grid.starts[column] + 64 * word + place)
        word, ahead = word + step, -1
    return -1


@inner
def _cheapest(grid: Grid, work: _Work, node: int, side: int) -> int:
    """The cheapest allowed cell on the side of a node where the point is not, or −1."""
    column = grid.owner[node]
    first, last, best = work.state[column, _FIRST], work.state[column, _LAST], -1
    if grid.rules[column, CATEGORICAL]:
        if grid.rules[column, PATHS]:
            return _cheapest_by_path(grid, work, node, side)
        best = _next_allowed(grid, work, node, side, grid.starts[column], 1)
        if best >= 0:
            work.value[best] = grid.lowest[best]
            work.price[best] = _claim_price(grid, column, best)
        return best
    origin, empty = work.state[column, _ORIGIN], _first_empty(grid, column)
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
    takes_empty = work.state[column, _EMPTY_OK] and side == grid.empty_side[node]
    return empty if takes_empty and (best < 0 or work.price[empty] < work.price[best]) else best


@inner
def _prune(forest: Forest, grid: Grid, work: _Work, matrix: Array, row: int) -> tuple[int, float]:
    """Keep the nodes at which this row can go either way. Returns how many trees are left,
    and the sum of the others.
    """
    trees, count, fixed = 0, 0, 0.0
    for root in forest.roots:
        work.stack[0, 0], work.stack[0, 1], height = root, -1, 1
        while height:
            height -= 1
            node, link = work.stack[height, 0], work.stack[height, 1]
            while forest.feature[node] >= 0:
                column = grid.owner[node]
                if column < 0:
                    side = side_of(forest, node, matrix[row, forest.feature[node]])
                else:
                    side = _side(grid, node, work.state[column, _POINT])
                    if _cheapest(grid, work, node, 1 - side) >= 0:
                        break
                node = forest.children[node, side]
            is_leaf = forest.feature[node] < 0
            if link >= 0:
                work.nodes[link // 2, 1 + link % 2] = -1 - node if is_leaf else count
            elif is_leaf:
                fixed += forest.value[node]
            else:
                work.roots[trees] = count
                trees += 1
            if not is_leaf:
                work.nodes[count, 0] = node
                for side in range(2):
                    work.stack[height, 0], work.stack[height, 1] = (
                        forest.children[node, side],
                        2 * count + side,
                    )
                    height += 1
                count += 1
    return trees, fixed


@inner
def _survey(forest: Forest, grid: Grid, work: _Work, tree: int, left: float) -> tuple[float, float]:
    """A tree's value at the point, and its best affordable rise. Feeds the knapsack too."""
    # A trail entry has the prices of its own column, of the whole path and of the dearest move.
    work.stack[0, 0], work.stack[0, 1], height, moves, count = work.roots[tree], 0, 1, 1, 0
    here = best = 0.0
    while height:
        height -= 1
        place, trail = work.stack[height, 0], work.stack[height, 1]
        while place >= 0:
            node = work.nodes[place, 0]
            column = grid.owner[node]
            point = work.state[column, _POINT]
            side = _side(grid, node, point)
            other = _cheapest(grid, work, node, 1 - side)
            if other >= 0:
                extra, paid, earlier = work.price[other] - work.price[point], 0.0, trail
                while earlier:
                    if grid.owner[work.trail[earlier, 0] // 2] == column:
                        paid = work.trail_prices[earlier, 0]
                        break
                    earlier = work.trail[earlier, 2]
                total = work.trail_prices[trail, 1] + max(extra - paid, 0.0)
                if total < left:
                    dearest = not trail or extra > work.trail_prices[trail, 2]
                    work.trail[moves, 0], work.trail[moves, 2] = 2 * node + 1 - side, trail
                    work.trail[moves, 1] = work.trail[moves, 0] if dearest else work.trail[trail, 1]
                    work.trail_prices[moves, 0], work.trail_prices[moves, 1] = (
                        max(extra, paid),
                        total,
                    )
                    work.trail_prices[moves, 2] = extra if dearest else work.trail_prices[trail, 2]
                    work.stack[height, 0], work.stack[height, 1] = (
                        work.nodes[place, 2 - side],
                        moves,
                    )
                    height, moves = height + 1, moves + 1
            place = work.nodes[place, 1 + side]
        if not trail:  # the first leaf met
            here = forest.value[-1 - place]
        elif forest.value[-1 - place] > here:
            rise = forest.value[-1 - place] - here
            best, move = max(best, rise), work.trail[trail, 1]
            column = grid.owner[move // 2]
            slides = not grid.in_sets[column] and not work.state[column, _EMPTY_OK]
            slot = 2 * column + (slides and move % 2 != grid.low_side[move // 2])
            key = slot * _BINS + min(int(work.trail_prices[trail, 2] / left * _BINS), _BINS - 1)
            if not work.leaf_rises[key]:  # keys are few, however many the leaves
                rank = count
                while rank and work.keys[rank - 1] > key:
                    work.keys[rank] = work.keys[rank - 1]
                    rank -= 1
                work.keys[rank], count = key, count + 1
            if rise > work.leaf_rises[key]:
                work.leaf_rises[key], work.leaf_moves[key] = rise, move
    slot, reached = -1, 0.0
    for rank in range(count):
        key = work.keys[rank]
        slot, reached = key // _BINS, reached if key // _BINS == slot else 0.0
        more, work.leaf_rises[key] = work.leaf_rises[key] - reached, 0.0
        if more > 0:
            where = (slot // 2, slot % 2, key % _BINS)
            if more > work.rises[where] / 2:
                work.witnesses[where] = work.leaf_moves[key]
            work.rises[where] += more
            reached += more
    return here, best


@inner
def _share_budget(work: _Work) -> tuple[float, int]:
    """The most that the rises add within the budget, and the move to branch on. Clears them."""
    table, width = work.table, len(work.rises)
    for spent in range(_BINS):
        table[0, spent] = 0.0
    for column in range(width):
        for spent in range(_BINS):
            table[column + 1, spent] = table[column, spent]
        for direction in range(2):
            total = 0.0
            for price in range(_BINS):
                if work.rises[column, direction, price]:
                    total += work.rises[column, direction, price]
                    for spent in range(price, _BINS):
                        with_it = table[column, spent - price] + total
                        table[column + 1, spent] = max(table[column + 1, spent], with_it)
    spent, heaviest, move = _BINS - 1, 0.0, -1
    for column in range(width - 1, -1, -1):
        used = -1
        for direction in range(2):
            total = 0.0
            for price in range(spent + 1 if used < 0 else 0):
                total += work.rises[column, direction, price]
                if total and table[column, spent - price] + total == table[column + 1, spent]:
                    used = price
                    break
            if used >= 0 and total > heaviest:  # split this column's rise about in half
                heaviest, part = total, 0.0
                for price in range(used + 1):
                    part += work.rises[column, direction, price]
                    if part >= total / 2:
                        move = work.witnesses[column, direction, price]
                        break
        spent -= max(used, 0)
    work.rises.fill(0.0)
    return table[width, _BINS - 1], move


@inner
def _bound_sum(
    forest: Forest, grid: Grid, work: _Work, trees: int, left: float
) -> tuple[float, float, int]:
    """The trees' sum at the point, the most that it can rise, and the move to branch on."""
    score = rise = 0.0
    for tree in range(trees):
        here, best = _survey(forest, grid, work, tree, left)
        score, rise = score + here, rise + best
    shared, move = _share_budget(work)
    return score, min(rise, shared), move


@inner
def _next_choice(grid: Grid, work: _Work, place: int, radius: float) -> tuple[int, int, int]:
    """Follow the point down to a leaf, or to a node whose other side is in the box.

    Returns that place, the point's side there, and the nearest cell on the other.
    """
    while place >= 0:
        node = work.nodes[place, 0]
        side = _side(grid, node, work.state[grid.owner[node], _POINT])
        other = _cheapest(grid, work, node, 1 - side)
        if other >= 0 and work.price[other] < radius:
            return place, side, other
        place = work.nodes[place, 1 + side]
    return place, 0, -1


@inner
def _leaves(
    forest: Forest, grid: Grid, work: _Work, place: int, radius: float
) -> tuple[float, float, float]:
    """Below a place: the leaf that the point would reach, and the least and most in the box."""
    work.stack[0, 0], height = place, 1
    first, least, most = math.nan, math.inf, -math.inf
    while height:
        height -= 1
        place, side, _ = _next_choice(grid, work, work.stack[height, 0], radius)
        if place >= 0:
            work.stack[height, 0] = work.nodes[place, 2 - side]
            work.stack[height + 1, 0] = work.nodes[place, 1 + side]
            height += 2
        else:
            value = forest.value[-1 - place]
            first = value if least == math.inf else first
            least, most = min(least, value), max(most, value)
    return first, least, most


@inner
def _bound_box(
    forest: Forest, grid: Grid, work: _Work, trees: int, radius: float
) -> tuple[float, float, int]:
    """As `_bound_sum`, for numbers that are never empty and that each move less than `radius`.

    A tree counts with the best leaf on either side of its first choice. That makes it a step in one
    column, and each column takes the cell where its steps add up to most.
    """
    score = rise = 0.0
    heaviest, move, entered = 0.0, -1, -1
    for tree in range(trees):
        place, side, other = _next_choice(grid, work, work.roots[tree], radius)
        if place < 0:
            score += forest.value[-1 - place]
            continue
        node = work.nodes[place, 0]
        here, least, stay = _leaves(forest, grid, work, work.nodes[place, 1 + side], radius)
        _, lowest, cross = _leaves(forest, grid, work, work.nodes[place, 2 - side], radius)
        score, rise = score + here, rise + stay - here
        if grid.in_sets[grid.owner[node]]:  # its other side may end again
            rise += max(cross - stay, 0.0)
        else:
            work.cell_rises[other] += cross - stay
        work.cell_slack[other] += (stay - least) + (cross - lowest) + abs(cross - stay) / 8
        if work.cell_slack[other] > heaviest:
            heaviest, move, entered = work.cell_slack[other], 2 * node + side, other
    for column in range(len(work.state)):
        point = best_cell = work.state[column, _POINT]
        best = 0.0
        for step in (1, -1):
            total, cell = 0.0, point + step
            while grid.starts[column] <= cell < grid.starts[column + 1]:
                if not (grid.in_sets[column] or _is_in_box(work, column, cell, radius)):
                    break
                total += work.cell_rises[cell]
                work.cell_rises[cell] = work.cell_slack[cell] = 0.0
                if total > best:
                    best, best_cell = total, cell
                cell += step
        rise += best
        if point < entered <= best_cell or best_cell <= entered < point:
            move ^= 1  # try the side of the best cell first
    return score, rise, move


@inner
def _is_in_box(work: _Work, column: int, cell: int, radius: float) -> bool:
    state = work.state[column]
    return bool(state[_FIRST] <= cell <= state[_LAST] and work.price[cell] < radius)


@inner
def _restrict(grid: Grid, work: _Work, node: int, side: int, depth: int) -> None:
    """Allow only the cells on one side of a node, from `depth` on."""
    column = grid.owner[node]
    state = work.state[column]
    if _side(grid, node, state[_POINT]) != side:
        state[_POINT] = _cheapest(grid, work, node, side)
    if grid.in_sets[column]:
        narrowed = len(work.state) + depth
        for word in range(state[_WORDS]):
            work.allowed[narrowed, word] = _allowed_on(grid, work, node, side, word)
        state[_SET] = narrowed
    else:
        state[_EMPTY_OK] &= side == grid.empty_side[node]
        if side == grid.low_side[node]:
            state[_LAST] = min(state[_LAST], grid.cut[node])
        else:
            state[_FIRST] = max(state[_FIRST], grid.cut[node] + 1)


@inner
def _search(
    forest: Forest,
    grid: Grid,
    work: _Work,
    path: Array,
    after: Array,
    row: int,
    trees: int,
    fixed: float,
    budget: float,
    goal: float,
    most_nodes: int,
    polish_nodes: int,
) -> tuple[float, float, float]:
    """`path` holds, per depth, the node split, the side still to try (or −1) and the old state."""
    climbs, depth, steps = goal == math.inf, 0, 0
    best_score, best_price, goal = -math.inf, math.inf, -math.inf if goal == math.inf else goal
    while steps < most_nodes and depth < _MOST_DEPTH:
        steps += 1
        spent, move = 0.0, -1
        for column in range(len(work.state)):
            price = work.price[work.state[column, _POINT]]
            spent = max(spent, price) if grid.power == math.inf else spent + price
        if spent < budget:
            if grid.power == math.inf:
                score, rise, move = _bound_box(forest, grid, work, trees, budget)
            else:
                score, rise, move = _bound_sum(forest, grid, work, trees, budget - spent)
            score += fixed
            if score >= goal:
                if best_price == math.inf and not climbs:
                    most_nodes = min(most_nodes, steps + polish_nodes)
                best_score, best_price = score, spent
                for column in range(len(work.state)):
                    after[column, row] = work.value[work.state[column, _POINT]]
                goal, budget = (score + 1e-9, budget) if climbs else (goal, spent * (1 - 1e-9))
            work.ceilings[depth + 1] = min(work.ceilings[depth], score + rise)
            if score >= goal or work.ceilings[depth + 1] < goal:
                move = -1
        if move >= 0:
            node, side = move // 2, move % 2
            path[depth, 0], path[depth, 1] = node, 1 - side
            for field in range(5):
                path[depth, 2 + field] = work.state[grid.owner[node], field]
        else:
            while True:
                depth -= 1
                if depth < 0:
                    return best_score, best_price, -math.inf
                node, side, column = path[depth, 0], path[depth, 1], grid.owner[path[depth, 0]]
                for field in range(5):
                    work.state[column, field] = path[depth, 2 + field]
                if side >= 0:
                    break
            path[depth, 1] = -1
        depth += 1
        _restrict(grid, work, node, side, depth)
    # Ceilings fall with depth, so the first node that has a side still to try has the highest.
    first = 0
    while first < depth - 1 and path[first, 1] < 0:
        first += 1
    return best_score, best_price, work.ceilings[min(first + 1, depth)]
