"""The walk and the sweep, each against a plain reading of the trees."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asamblea import ArtifactError, engine
from asamblea.engine import Tree
from asamblea.engine.ops import forest, tree_sweep
from asamblea.engine.ops.binned_trees import BINS

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
COLUMNS = 3


def run_both_ways(node, matrix):
    """The answer of the walk, once the sweep has given the same bits."""
    answers, swept, sweep = [], [], tree_sweep.sweep
    for fewest in (None, 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("asamblea.engine.executor._FUSED", {})
            patch.setattr(forest, "_fewest_rows", lambda *_, fewest=fewest: fewest)
            patch.setattr(tree_sweep, "sweep", lambda *given: swept.append(sweep(*given)))
            answers.append(engine.run(node, matrix))
        assert bool(swept) == bool(fewest)
    assert answers[0].tobytes() == answers[1].tobytes()
    return answers[0]


def grow(random, leaves, cuts, values):
    left, right, tips = [-1], [-1], [0]
    for _ in range(leaves - 1):
        node = tips.pop(random.integers(len(tips)))
        left[node], right[node] = random.permutation([len(left), len(left) + 1])
        tips += [len(left), len(left) + 1]
        left, right = [*left, -1, -1], [*right, -1, -1]
    size = len(left)
    splits = (
        random.integers(COLUMNS, size=size),
        random.choice(cuts, size),
        random.random(size) < 0.5,
    )
    value = random.normal(size=(size, values)) * (random.random((size, values)) < 0.8)
    return Tree(left, right, *splits, value)


def symmetric(random, depth, cuts, values):
    nodes = np.arange(2 ** (depth + 1) - 1)
    left = np.where(nodes < 2**depth - 1, 2 * nodes + 1, -1)
    level = np.log2(nodes + 1).astype(int)
    splits = [field[level] for field in grow(random, depth + 1, cuts, 1)[2:5]]
    if random.random() < 0.3:  # nearly symmetric
        splits[random.integers(3)][min(random.integers(1, 4), depth)] = 0
    return Tree(left, left + 1, *splits, random.normal(size=(len(nodes), values)))


def with_ranges(random, tree, cuts):
    splits = [node for node, left in enumerate(tree.left) if left >= 0 and random.random() < 0.5]
    ranges = {node: np.sort(random.choice(cuts, random.integers(9))) for node in splits}
    return tree._replace(ranges=ranges)


def read(tree, matrix, goes_right=None):
    def by_thresholds(node, x):
        thresholds = (tree.ranges or {}).get(node, [tree.threshold[node]])
        odd = (np.reshape(thresholds, (-1, 1)) < x).sum(axis=0) % 2 == 1
        return np.where(np.isnan(x), not tree.missing_left[node], odd)

    out, pending = np.empty((len(matrix), tree.value.shape[1])), [(0, np.arange(len(matrix)))]
    while pending:
        node, rows = pending.pop()
        if tree.left[node] < 0:
            out[rows] = tree.value[node]
        elif len(rows):
            right = (goes_right or by_thresholds)(node, matrix[rows, tree.feature[node]])
            pending += [(tree.left[node], rows[~right]), (tree.right[node], rows[right])]
    return out


def rows_around(random, cuts):
    near = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)]
    matrix = random.choice(np.concatenate(near), (random.choice([1, 9, 256, 300]), COLUMNS))
    odd = random.random(matrix.shape) < 0.1
    matrix[odd] = random.choice([np.nan, np.nan, np.inf, -np.inf, -0.0], odd.sum())
    return matrix


@given(seeds)
def test_the_walk_and_the_sweep_both_add_the_right_leaves_in_order(random):
    cuts = np.append(random.normal(size=random.choice([2, 14, 15, 254, 5000])), [0.0, np.inf])
    matrix, width = rows_around(random, cuts), random.choice([1, 2, 5])
    nodes, parts = [], []
    for _ in range(random.integers(1, 4)):
        values, count = random.choice([1, width]), random.choice([1, 8, 19])
        trees = [
            symmetric(random, random.integers(7), cuts, values)
            if random.random() < 0.3
            else grow(random, random.choice([1, 2, 3, 30, 256]), cuts, values)
            for _ in range(count)
        ]
        if random.random() < 0.4:
            trees = [with_ranges(random, tree, cuts) for tree in trees]
        base, outputs = random.normal(size=width), random.integers(width - values + 1, size=count)
        nodes.append(engine.trees(trees, False, base, outputs))
        parts.append(np.tile(base, (len(matrix), 1)))
        for tree, output in zip(trees, outputs, strict=True):
            parts[-1][:, output : output + values] += read(tree, matrix)
    assert np.array_equal(run_both_ways(engine.concat(*nodes), matrix), np.hstack(parts))
    weights = random.normal(size=len(nodes))
    mean = run_both_ways(engine.weighted_sum(nodes, weights, 3.0), matrix)
    np.testing.assert_allclose(mean, np.tensordot(weights, parts, 1) / 3, atol=1e-12)


@pytest.mark.parametrize("depth", [8, 9, 12])
def test_a_deep_symmetric_tree_is_swept_too(depth):
    random, cuts = np.random.default_rng(1), np.linspace(-1, 1, 50)
    tree, matrix = symmetric(random, depth, cuts, 1), random.normal(size=(500, COLUMNS))
    assert np.array_equal(run_both_ways(engine.trees([tree], False), matrix), read(tree, matrix))


def test_one_tree_that_is_too_large_leaves_the_forest_to_the_walk(monkeypatch):
    random, cuts = np.random.default_rng(0), np.linspace(-1, 1, 50)
    tree, matrix = grow(random, 257, cuts, 1), random.normal(size=(500, COLUMNS))
    monkeypatch.setattr(forest, "_fewest_rows", lambda *_: 1)
    monkeypatch.delattr(tree_sweep, "sweep")
    assert np.array_equal(engine.run(engine.trees([tree], False), matrix), read(tree, matrix))


def test_only_a_batch_of_many_rows_lays_out_the_sweep(monkeypatch):
    random, built, lay_out = np.random.default_rng(0), [], tree_sweep.lay_out
    node = engine.trees([grow(random, 31, np.arange(50.0), 1) for _ in range(100)], False)
    monkeypatch.setattr(tree_sweep, "lay_out", lambda *given: built.append(1) or lay_out(*given))
    program = engine.Program([node], COLUMNS)
    for rows, layouts in [(1, 0), (2, 0), (200, 1), (200, 1)]:
        program(np.zeros((rows, COLUMNS)))
        assert len(built) == layouts


@given(seeds)
def test_a_binned_split_sends_right_the_bins_of_its_set(random):
    cuts = np.sort(random.normal(size=random.choice([1, 20, BINS - 2])))
    edges = np.full((COLUMNS, BINS - 1), np.inf)
    edges[:, : len(cuts)] = cuts
    sets = random.random((8, BINS)) < random.choice([0, 0.02, 0.5, 1], (8, 1))
    sets[:, -1] = random.random(8) < 0.5
    tree, matrix = grow(random, 20, np.arange(8.0), 1), rows_around(random, cuts)

    def goes_right(node, x):
        return sets[int(tree.threshold[node]), np.where(np.isnan(x), -1, np.searchsorted(cuts, x))]

    bins = {"edges": edges, "sets": np.packbits(sets, axis=1, bitorder="little")}
    node = engine.Node("binned", arrays=engine.trees([tree], float32=False).arrays | bins)
    found = run_both_ways(node, matrix)
    assert np.array_equal(found, read(tree, matrix, goes_right))


@pytest.mark.parametrize("wrong", [-1, 1e6, np.nan])
def test_a_binned_split_that_names_no_stored_set_is_refused(wrong):
    tree = Tree([1, -1, -1], [2, -1, -1], [0] * 3, [wrong, 0, 0], [1] * 3, [0, 0, 1.0])
    bins = {"edges": np.full((1, BINS - 1), np.inf), "sets": np.zeros((1, BINS // 8), np.uint8)}
    node = engine.Node("binned", arrays=engine.trees([tree], float32=False).arrays | bins)
    with pytest.raises(ArtifactError, match="a set is out of range"):
        engine.run(node, np.zeros((1, 1)))


def on_categories(codes, float32=False):
    starts = np.unique(np.array(codes, float))
    ranges = {0: np.nextafter(np.setxor1d(starts, starts + 1), -np.inf)}
    tree = Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0.0] * 3, [1] * 3, [0, 0, 1.0], None, ranges)
    return engine.trees([tree], float32)


@given(st.sets(st.integers(0, 600)), st.booleans())
def test_a_split_on_categories_sends_right_just_those_codes(codes, float32):
    values = np.arange(-2, 603, 0.5)
    found = run_both_ways(on_categories(list(codes), float32), values[:, None])
    assert np.array_equal(found[:, 0], np.isin(np.floor(values), list(codes)))


@pytest.mark.parametrize(
    ("name", "damaged"),
    [("owners", [0, 0, 1]), ("owners", [0, 0, 3]), ("further", [3, 2, 4]), ("further", [0, 2, 4])],
)
def test_damaged_ranges_are_refused(name, damaged):
    node = on_categories([1, 3])
    arrays = {**node.arrays, name: np.array(damaged, node.arrays[name].dtype)}
    with pytest.raises(ArtifactError, match="'ranges' is invalid"):
        engine.Program([replace(node, arrays=arrays)], 1)
