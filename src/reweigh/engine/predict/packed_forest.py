"""A forest, packed for the kernels that predict.

Values become *keys*: unsigned integers in the same order, so that one comparison also deals with
missing values. The columns that the trees use are numbered from 0, and such a number is a *slot*.
Stumps that make the same test are merged, so that their cost follows the distinct splits.
"""

import numpy as np

from reweigh.model.forest import LEAF, Forest
from reweigh.runtime.kernel_struct import KernelStruct

_WIDEST_TIER = 12  # splits: trying more on every row costs more than moving each row down by itself

SIGN = np.uint64(1 << 63)

# A value goes right if its key, less `missing_right`, is above `limit`. NaN's key of 0 then wraps
# around to the top, so it goes right too.
_TEST = [("limit", "u8"), ("slot", "u4"), ("missing_right", "u1")]
# A leaf is a split that leads to itself. At a split by category, the limit sends all codes the way
# of NaN, but a code below `n_codes` goes the other way if `listed[table + code]`.
SPLIT = np.dtype([*_TEST, ("n_codes", "u2"), ("left", "u4"), ("table", "u4")], align=True)
# What a row gains by going right at a stump.
STUMP = np.dtype([*_TEST, ("output", "u4"), ("threshold", "f8"), ("gain", "f8")], align=True)
# A split in a tree's top. Each row starts at the node that it would reach by always going left.
# If it goes right here and is at the node `replaces`, it is moved to `node`.
TURN = np.dtype([*_TEST, ("replaces", "u4"), ("node", "u4")], align=True)


def to_keys(values: np.ndarray) -> np.ndarray:
    """Turn float64 into unsigned integers in the same order, with 0 for NaN."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(values < 0, ~bits, bits ^ SIGN) * (values == values)


class PackedForest(KernelStruct):
    """The nodes of all the trees, and the stumps once more, merged."""

    used: np.ndarray  # (slots,) the column in each slot, ascending
    slot_of: np.ndarray  # (last used column + 1,) or -1
    splits: np.ndarray  # (nodes,) SPLIT
    listed: np.ndarray  # False, and then each split's table, followed by False
    root: np.ndarray  # (trees,)
    output: np.ndarray  # (nodes,)
    value: np.ndarray  # (nodes, width)
    constant: np.ndarray  # (outputs,) the stumps' scores for a row that is in the `origin` of each
    stumps: np.ndarray  # STUMP: the stumps, with repeats merged
    origin: np.ndarray  # the leaf of each merged stump to which the lowest values go
    unfolded: np.ndarray  # all the other trees

    @classmethod
    def of(
        cls, forest: Forest, value: np.ndarray, n_outputs: int, most_levels: int = 16
    ) -> "PackedForest":
        """Lay out a forest with these values. Stumps that list more levels are not merged."""
        is_leaf, by_category = forest.column == LEAF, forest.n_levels > 0
        used = forest.used_columns if len(forest.splits) else np.zeros(1, np.int32)
        slot_of = np.full(used[-1] + 1, -1, np.int32)
        slot_of[used] = np.arange(len(used))
        splits = np.zeros(len(is_leaf), SPLIT)
        splits["missing_right"] = missing_right = ~is_leaf & ~forest.missing_left
        beyond = np.where(missing_right, -np.inf, np.inf)
        threshold = np.where(is_leaf | by_category, beyond, forest.threshold)
        splits["limit"] = to_keys(threshold) - missing_right
        splits["slot"] = np.where(is_leaf, 0, slot_of[forest.column])
        splits["left"] = np.where(is_leaf, np.arange(len(is_leaf)), forest.child)
        root = forest.root[:-1]
        folded = (forest.size == 3) & (forest.n_levels[root] <= most_levels)
        stumps = root[folded]
        origin = stumps + 1 + (by_category & missing_right)[stumps]
        constant = np.zeros(n_outputs)
        np.add.at(constant, forest.outputs(origin), value[origin])
        return cls(
            used=used,
            slot_of=slot_of,
            splits=splits,
            listed=_list_levels(forest, splits),
            root=root,
            output=np.ascontiguousarray(forest.output),
            value=value,
            constant=constant,
            stumps=_merge_stumps(forest, stumps, origin, slot_of, value),
            origin=origin,
            unfolded=np.flatnonzero(~folded),
        )


class TraversalPlan(KernelStruct):
    """How rows get down each tree: together through its narrow top, and from there one by one."""

    turns: np.ndarray  # TURN: the splits of every tree's top, parents first
    turn_start: np.ndarray  # (trees + 1,)
    levels: np.ndarray  # the keys of the levels that splits by category list
    level_span: np.ndarray  # (turns, 2) where each turn's are
    entry: np.ndarray  # (trees,) the node that the top gives a row which always goes left
    depth: np.ndarray  # (trees,)
    below: np.ndarray  # (trees,) the depth that is left below the top
    by_category: np.ndarray  # (trees,) whether any split is

    @classmethod
    def of(cls, forest: Forest, packed: PackedForest) -> "TraversalPlan":
        """Plan the way down a forest's trees."""
        splits, depth = forest.splits, forest.per_tree(np.maximum, forest.depth)
        tier = forest.root[forest.tree] + forest.depth  # a number for each tree and depth
        by_category = forest.per_tree(np.maximum, forest.n_levels) > 0
        # A listed level is half a split's work, and categories double the cost of moving a row.
        cost = (1 + forest.n_levels / 2) / (1 + by_category[forest.tree])
        width = np.bincount(tier[splits], cost[splits], len(tier))[tier]
        ends_top = np.where(width > _WIDEST_TIER, forest.depth, depth[forest.tree])
        top_depth = forest.per_tree(np.minimum, ends_top)
        top = splits[forest.depth[splits] < top_depth[forest.tree[splits]]]
        leftmost = np.arange(len(tier))
        leftmost[top] = forest.child[top]
        for _ in range(int(top_depth.max()).bit_length()):  # each pass doubles the distance covered
            leftmost[top] = leftmost[leftmost[top]]
        turns = np.zeros(len(top), TURN)
        for name, _ in _TEST:
            turns[name] = packed.splits[name][top]
        turns["replaces"], turns["node"] = leftmost[top], leftmost[forest.child[top] + 1]
        return cls(
            turns=turns,
            turn_start=top.searchsorted(forest.root),
            levels=to_keys(forest.levels.astype(np.float64)),
            level_span=forest.level_start[top[:, None] + [0, 1]],
            entry=leftmost[packed.root].astype(np.uint32),
            depth=depth,
            below=depth - top_depth,
            by_category=by_category,
        )


def _list_levels(forest: Forest, splits: np.ndarray) -> np.ndarray:
    """Make the tables of the splits by category, and point the splits to them."""
    nodes = np.flatnonzero(forest.n_levels)
    n_codes = forest.levels[forest.level_start[nodes + 1] - 1] + 1
    starts = np.cumsum(n_codes + 1) - n_codes
    listed = np.zeros(1 + (n_codes + 1).sum(), np.bool_)
    if len(listed) >> 32:
        raise MemoryError("The model has too many splits on columns of very many categories.")
    listed[np.repeat(starts, forest.n_levels[nodes]) + forest.levels] = True
    splits["table"][nodes], splits["n_codes"][nodes] = starts, n_codes
    return listed


def _merge_stumps(
    forest: Forest, stumps: np.ndarray, origin: np.ndarray, slot_of: np.ndarray, value: np.ndarray
) -> np.ndarray:
    """Give the gain from each stump's origin to its other leaf, with equal tests merged.

    A listed level is a gain just below its code, and the opposite gain just above.
    """
    (plain,) = (forest.n_levels[stumps] == 0).nonzero()
    listing = np.repeat(np.arange(len(stumps)), forest.n_levels[stumps])
    is_stump = np.zeros(len(value), np.bool_)
    is_stump[stumps] = True
    codes = forest.levels[is_stump.repeat(forest.n_levels)]
    stump = np.concatenate([plain, listing, listing])
    threshold = np.concatenate([forest.threshold[stumps[plain]], codes - 0.5, codes + 0.5])
    sign = np.repeat([1.0, -1.0], [len(plain) + len(codes), len(codes)])[:, None]
    node, start = stumps[stump], origin[stump]
    end = 2 * node + 3 - start
    missing_right = ~forest.missing_left[node] & (forest.n_levels[node] == 0)
    tests = np.stack([missing_right, threshold, slot_of[forest.column[node]]])
    outputs = np.concatenate([forest.outputs(start), forest.outputs(end)]).ravel()
    gains = np.concatenate([-sign * value[start], sign * value[end]]).ravel()
    keys = np.vstack([np.tile(tests.repeat(value.shape[1], axis=1), 2), outputs])
    order = np.lexsort(keys)
    keys = keys[:, order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    merged = np.zeros(is_new.sum(), STUMP)
    merged["missing_right"], merged["threshold"], merged["slot"], merged["output"] = keys[:, is_new]
    merged["limit"] = to_keys(merged["threshold"]) - merged["missing_right"]
    merged["gain"] = np.bincount(is_new.cumsum() - 1, gains[order])
    return merged[merged["gain"] != 0]
