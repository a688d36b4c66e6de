"""Branch and bound for the cheapest point that a forest accepts, or its best point within a budget.

A changeable column is cut into cells on which every tree is constant; its last cells are the empty
ones. The search keeps a set of allowed cells per column and stands on the cheapest of each. Two
bounds prune it: each tree's best affordable leaf, and a knapsack that shares the budget between
the columns, with each better leaf charged to its dearest move. In a box nothing is shared, and a
bound that counts losses too takes their place.
"""

import math

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.models.forest import Forest, side_of
from gameproof.search.tree_bounds import BINS, bound_box, bound_sum
from gameproof.search.tree_cells import (
    POINT,
    Grid,
    Work,
    allow_as_set,
    allow_categories,
    cheapest_cell,
    price_cells,
    restrict,
    side_taken,
)
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    TIE,
    apply_row_rules,
)

_MOST_DEPTH = 4096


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
    work = Work(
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
        np.empty(width * 2 * BINS, np.int64),
        np.zeros(width * 2 * BINS),
        np.empty(width * 2 * BINS, np.int64),
        np.zeros((width, 2, BINS + 1)),
        np.empty((width, 2, BINS + 1), np.int64),
        np.empty((width + 1, BINS + 1)),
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
                allow_categories(grid, work, column, before[column, row], budget)
            else:
                price_cells(grid, work, column, before[column, row], budget)
                if grid.in_sets[column]:
                    allow_as_set(grid, work, column)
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
def _prune(forest: Forest, grid: Grid, work: Work, matrix: Array, row: int) -> tuple[int, float]:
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
                    side = side_taken(grid, node, work.state[column, POINT])
                    if cheapest_cell(grid, work, node, 1 - side) >= 0:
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
def _search(
    forest: Forest,
    grid: Grid,
    work: Work,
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
            price = work.price[work.state[column, POINT]]
            spent = max(spent, price) if grid.power == math.inf else spent + price
        if spent < budget:
            if grid.power == math.inf:
                score, rise, move = bound_box(forest, grid, work, trees, budget)
            else:
                score, rise, move = bound_sum(forest, grid, work, trees, budget - spent)
            score += fixed
            if score >= goal:
                if best_price == math.inf and not climbs:
                    most_nodes = min(most_nodes, steps + polish_nodes)
                best_score, best_price = score, spent
                for column in range(len(work.state)):
                    after[column, row] = work.value[work.state[column, POINT]]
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
        restrict(grid, work, node, side, depth)
    # Ceilings fall with depth, so the first node that has a side still to try has the highest.
    first = 0
    while first < depth - 1 and path[first, 1] < 0:
        first += 1
    return best_score, best_price, work.ceilings[min(first + 1, depth)]
