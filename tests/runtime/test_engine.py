"""The planner and the kernels against plain numpy. Fitted members are the oracle in training/."""

import os
import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asamblea import ArtifactError, engine
from asamblea.engine import Node, Program, Tree, run
from asamblea.engine.ops import OPS
from asamblea.engine.planner import Plan
from asamblea.parallel import thread_count

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def stump(threshold, missing_left=False, float32=False):
    tree = Tree([1, -1, -1], [2, -1, -1], [0] * 3, [threshold] * 3, [missing_left] * 3, [0, 1, 2.0])
    return engine.trees([tree], float32)


def draw(random, inputs, depth):
    """A random node, its output width, and the same function in numpy."""
    choice = random.integers(8 if depth else 5)
    if choice == 0:
        weights, bias = (
            random.normal(size=(inputs, width := random.integers(1, 20))),
            random.normal(),
        )
        return engine.affine(weights, bias), width, lambda x: x @ weights + bias
    if choice == 1:
        picks = random.integers(inputs, size=random.integers(1, 5))
        return engine.columns(picks), len(picks), lambda x: x[:, picks]
    if choice == 2:
        shift, divisor = random.normal(size=inputs), random.uniform(1, 2)
        return engine.scale(shift, divisor), inputs, lambda x: (x - shift) / divisor
    if choice == 3:
        return engine.link("tanh"), inputs, np.tanh
    if choice == 4:
        return stump(cut := random.normal()), 1, lambda x: 1.0 + (x[:, :1] > cut)
    first, width, f = draw(random, inputs, depth - 1)
    if choice == 5:
        second, width, g = draw(random, width, depth - 1)
        return engine.chain(first, second), width, lambda x: g(f(x))
    second, other, g = draw(random, inputs, depth - 1)
    if choice == 6 or other != width:
        both = engine.concat(first, second, first)
        return both, 2 * width + other, lambda x: np.hstack([f(x), g(x), f(x)])
    summed = engine.weighted_sum([first, second, first], [2.0, -1.0, 0.5], 3.0)
    return summed, width, lambda x: (2.5 * f(x) - g(x)) / 3


@given(seeds)
def test_fusing_any_nest_of_nodes_keeps_its_meaning(random):
    drawn = [draw(random, 3, depth=4) for _ in range(12)]
    matrix = random.normal(size=(random.integers(30), 3))
    found = Program([node for node, _, _ in drawn], 3)(matrix)
    for output, (_, _, expected) in zip(found, drawn, strict=True):
        np.testing.assert_allclose(output, expected(matrix), rtol=1e-9, atol=1e-9)


def test_members_of_one_op_share_one_call_whatever_their_number():
    def stages(members):
        plan = Plan(2)
        own = [
            engine.chain(engine.scale(m, 1.0), engine.affine([[m], [1]], 0)) for m in range(members)
        ]
        plan.add(engine.weighted_sum(own + [stump(m) for m in range(members)]), plan.input)
        return len(plan.stages)

    assert stages(500) == stages(2)


@given(st.floats(-3e38, 3e38), st.booleans(), st.booleans())
def test_a_split_falls_exactly_where_its_comparison_does(threshold, missing_left, float32):
    rounded = np.float32(threshold)
    near = [np.nextafter(rounded, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.array(
        [threshold, rounded, *near, *((float(rounded) + float(n)) / 2 for n in near), -0.0]
    )
    values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
    compared = values.astype(np.float32).astype(float) if float32 else values
    found = run(stump(threshold, missing_left, float32), np.append(values, np.nan)[:, None])[:, 0]
    assert found.tolist() == [*np.where(compared <= threshold, 1, 2), 1 if missing_left else 2]


@pytest.mark.parametrize("float32", [False, True])
def test_an_infinite_threshold_separates_missing_from_present(float32):
    found = run(stump(np.inf, float32=float32), np.array([[3e38], [np.nan]]))
    assert found.tolist() == [[1], [2]]


@given(seeds, st.sampled_from(["rbf", "matern", "poly", "sigmoid", "linear"]))
def test_kernel_sums_match_their_definitions(random, name):
    groups, inputs = random.integers(0, 700, size=3), random.integers(1, 9)
    vectors, coef = (
        random.normal(size=(groups.sum(), inputs)),
        random.normal(size=(groups.sum(), 2)),
    )
    rows, gamma = (
        random.normal(size=(70, inputs)),
        10 ** random.uniform(-3, 0 if name == "poly" else 3),
    )
    squares, products = gamma * ((rows[:, None] - vectors) ** 2).sum(axis=2), rows @ vectors.T
    similar = {
        "rbf": np.exp(-squares),
        "matern": (1 + np.sqrt(squares)) * np.exp(-np.sqrt(squares)),
        "poly": (gamma * products + 0.5) ** 3,
        "sigmoid": np.tanh(gamma * products + 0.5),
        "linear": products,
    }[name]
    parts = np.split(np.arange(groups.sum()), groups.cumsum()[:-1])
    expected = np.hstack([similar[:, part] @ coef[part] for part in parts])
    found = run(engine.kernel_sum(name, vectors, coef, gamma, 0.5, 3, groups), rows)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@given(seeds, st.sampled_from([1, 2]))
def test_equally_distant_neighbours_go_to_the_earlier_row(random, p):
    count, inputs = int(10 ** random.uniform(1.3, 3.8)), random.integers(1, 6)
    points, rows = (random.integers(4, size=(n, inputs)).astype(float) for n in (count, 20))
    targets = random.normal(size=count)
    order = (np.abs(rows[:, None] - points) ** p).sum(axis=2).argsort(axis=1, kind="stable")
    both = engine.concat(*(engine.neighbours(points, targets, k, p=p) for k in (3, 19)))
    expected = np.column_stack([targets[order[:, :k]].mean(axis=1) for k in (3, 19)])
    np.testing.assert_allclose(run(both, rows), expected, atol=1e-12)


def test_a_lookup_tells_known_other_and_missing_values_apart():
    node = engine.encode([7, -2, 0.5], [0, 1, -1, 1, 0], [1, 2, 3, 4, 5], 2)
    found = run(node, np.array([[7], [-2], [0.5], [8], [np.nan]]))
    assert found.tolist() == [[1, 0], [0, 2], [0, 0], [0, 4], [5, 0]]
    hot = run(engine.one_hot(2), np.array([[1], [0.5], [2], [-1]]))
    np.testing.assert_array_equal(hot, [[0, 1]] + [[np.nan, 0]] * 3)


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 5))
    node = engine.concat(
        engine.weighted_sum([stump(cut) for cut in random.normal(size=13)], random.random(13)),
        engine.affine(random.normal(size=(5, 20)), 1.0),
        engine.kernel_sum("rbf", points, points[:, :2], 0.3),
        engine.neighbours(points, points[:, 0], 5, weighted=True),
    )
    return Program([node], 5), random.normal(size=(3001, 5))


@pytest.mark.parametrize("threads", ["1", "3"])
def test_batch_size_threads_and_memory_layout_change_no_bit(mixed, threads, monkeypatch):
    program, rows = mixed
    alone = np.vstack([program(rows[row : row + 1])[0] for row in range(len(rows))])
    frozen = np.asfortranarray(rows)
    frozen.flags.writeable = False
    monkeypatch.setenv("ASAMBLEA_THREADS", threads)
    thread_count.cache_clear()
    try:
        assert np.array_equal(program(rows)[0], alone)
        assert np.array_equal(program(frozen)[0], alone)
    finally:
        thread_count.cache_clear()


def test_callers_on_several_threads_each_get_their_own_answer(mixed):
    program, rows = mixed
    found = {}
    callers = [
        threading.Thread(target=lambda n=n: found.update({n: program(rows[n:])[0]}))
        for n in range(6)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert all(np.array_equal(found[n], found[0][n:]) for n in range(6))


def test_a_small_description_cannot_ask_for_endless_work():
    node = engine.columns([0])
    for _ in range(60):
        node = Node("concat", children=(node, node))
    with pytest.raises(ArtifactError, match="too large"):
        Program([node], 1)


def test_a_small_description_cannot_ask_for_a_huge_row():
    wide = engine.encode([], [0, 0], [0, 0], 2**24)
    with pytest.raises(ArtifactError, match="far larger than its stored arrays"):
        Program([engine.chain(wide, engine.columns([0]))], 1)


def test_warming_reaches_every_op(monkeypatch):
    fused = set()
    for name, op in OPS.items():

        def fuse(uses, width, name=name, op=op):
            fused.add(name)
            return op.fuse(uses, width)

        monkeypatch.setitem(OPS, name, op._replace(fuse=fuse))
    monkeypatch.setattr("asamblea.engine.executor._FUSED", {})
    engine.warm()
    assert fused == set(OPS) - {"binned"}  # which runs as "ranges", with no kernel of its own


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets up glibc's allocator")
def test_trees_without_a_split_read_nothing_from_fresh_memory():
    program = """
import ctypes
import numpy as np
from asamblea import engine
ctypes.CDLL(None).mallopt(-6, 256)  # M_PERTURB: every bit of new memory is set
leaves = [engine.Tree([-1], [-1], [0], [0.0], [0], [[value]]) for value in (1.0, 2.0)]
for rows in (1, 8, 100):
    sums = engine.run(engine.trees(leaves, float32=False), np.zeros((rows, 1)))
    assert sums.tolist() == [[3.0]] * rows
"""
    uncached = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    subprocess.run([sys.executable, "-c", program], env=uncached, check=True, timeout=60)
