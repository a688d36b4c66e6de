"""Upper bounds on what a forest can gain from the point on which its search stands."""

import math

from gameproof._util.compiled import inner
from gameproof.models.forest import Forest
from gameproof.search.tree_cells import (
    EMPTY_OK,
    FIRST,
    LAST,
    POINT,
    Grid,
    Work,
    cheapest_cell,
    side_taken,
)

BINS = 32


@inner
def _survey(forest: Forest, grid: Grid, work: Work, tree: int, left: float) -> tuple[float, float]:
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
            point = work.state[column, POINT]
            side = side_taken(grid, node, point)
            other = cheapest_cell(grid, work, node, 1 - side)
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
            slides = not grid.in_sets[column] and not work.state[column, EMPTY_OK]
            slot = 2 * column + (slides and move % 2 != grid.low_side[move // 2])
            key = slot * BINS + min(int(work.trail_prices[trail, 2] / left * BINS), BINS - 1)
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
        slot, reached = key // BINS, reached if key // BINS == slot else 0.0
        more, work.leaf_rises[key] = work.leaf_rises[key] - reached, 0.0
        if more > 0:
            where = (slot // 2, slot % 2, key % BINS)
            if more > work.rises[where] / 2:
                work.witnesses[where] = work.leaf_moves[key]
            work.rises[where] += more
            reached += more
    return here, best


@inner
def _share_budget(work: Work) -> tuple[float, int]:
    """The most that the rises add within the budget, and the move to branch on. Clears them."""
    table, width = work.table, len(work.rises)
    for spent in range(BINS):
        table[0, spent] = 0.0
    for column in range(width):
        for spent in range(BINS):
            table[column + 1, spent] = table[column, spent]
        for direction in range(2):
            total = 0.0
            for price in range(BINS):
                if work.rises[column, direction, price]:
                    total += work.rises[column, direction, price]
                    for spent in range(price, BINS):
                        with_it = table[column, spent - price] + total
                        table[column + 1, spent] = max(table[column + 1, spent], with_it)
    spent, heaviest, move = BINS - 1, 0.0, -1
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
    return table[width, BINS - 1], move


@inner
def bound_sum(
    forest: Forest, grid: Grid, work: Work, trees: int, left: float
) -> tuple[float, float, int]:
    """The trees' sum at the point, the most that it can rise, and the move to branch on."""
    score = rise = 0.0
    for tree in range(trees):
        here, best = _survey(forest, grid, work, tree, left)
        score, rise = score + here, rise + best
    shared, move = _share_budget(work)
    return score, min(rise, shared), move


@inner
def _next_choice(grid: Grid, work: Work, place: int, radius: float) -> tuple[int, int, int]:
    """Follow the point down to a leaf, or to a node whose other side is in the box.

    Returns that place, the point's side there, and the nearest cell on the other.
    """
    while place >= 0:
        node = work.nodes[place, 0]
        side = side_taken(grid, node, work.state[grid.owner[node], POINT])
        other = cheapest_cell(grid, work, node, 1 - side)
        if other >= 0 and work.price[other] < radius:
            return place, side, other
        place = work.nodes[place, 1 + side]
    return place, 0, -1


@inner
def _leaves(
    forest: Forest, grid: Grid, work: Work, place: int, radius: float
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
def bound_box(
    forest: Forest, grid: Grid, work: Work, trees: int, radius: float
) -> tuple[float, float, int]:
    """As `bound_sum`, for numbers that are never empty and that each move less than `radius`.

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
        point = best_cell = work.state[column, POINT]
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
def _is_in_box(work: Work, column: int, cell: int, radius: float) -> bool:
    state = work.state[column]
    return bool(state[FIRST] <= cell <= state[LAST] and work.price[cell] < radius)
