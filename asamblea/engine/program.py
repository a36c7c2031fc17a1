"""Runs planned nodes on a matrix, in blocks that bound memory and spread over threads."""

from collections.abc import Hashable, Sequence
from operator import methodcaller
from weakref import WeakValueDictionary

import numpy as np

from ..arrays import Floats
from .kinds import KINDS
from .node import Node, Step
from .plan import Plan, Stage
from .threads import spread, thread_count

_BLOCK_NUMBERS = 1 << 16  # held by one block across all its steps: 512 KB, or 32 MB for 64 rows
_BLOCK_COST = 50e6  # nanoseconds, so that Ctrl-C is heard
_THREAD_COST = 150e3  # nanoseconds of work that pay for waking another thread
_FEWEST_ROWS = 8
_FLOAT = np.dtype(np.float64)
_FUSED: WeakValueDictionary[Hashable, Step] = WeakValueDictionary()


class Program:
    """The fused form of some nodes that read the same matrix. It is never stored."""

    def __init__(self, nodes: Sequence[Node], width: int) -> None:
        plan = Plan(width)
        results = [plan.add(node, plan.input) for node in nodes]
        self.width = width
        self.widths = [len(wires) for wires in results]
        self.cost = 0.0  # roughly nanoseconds a row
        self._steps: list[tuple[Step, int, tuple[int, ...]]] = []
        for stage in plan.stages[1:]:
            self._add_step(_fuse(plan, stage), stage.sources)
        self._results = []
        for wires in results:
            sources = plan.sources(wires)
            columns = plan.columns(wires, sources)
            whole = np.array_equal(columns, np.arange(plan.stages[sources[0]].width))
            if not whole or len(sources) > 1 or sources == (0,):
                self._add_step(Step(methodcaller("take", columns, 1), len(columns)), sources)
                sources = (len(self._steps),)
            self._results.append(sources[0])
        self._last_alone = self._results == [len(self._steps)]
        numbers = sum(stage.width for stage in plan.stages[1:]) + sum(self.widths) + 1
        rows = max(64, min(_BLOCK_NUMBERS / numbers, _BLOCK_COST / (self.cost + 1)))
        self._block = max(_FEWEST_ROWS, int(min(rows, 64 * _BLOCK_NUMBERS / numbers)))
        self._inline = max(_FEWEST_ROWS, int(min(self._block, 2 * _THREAD_COST / (self.cost + 1))))

    def _add_step(self, step: Step, sources: tuple[int, ...]) -> None:
        self._steps.append((step, sources[0], sources if len(sources) > 1 else ()))
        self.cost += step.cost

    def run(self, matrix: Floats) -> list[Floats]:
        """One new matrix for each node."""
        rows, width = matrix.shape
        if width != self.width:
            raise ValueError(f"expected a matrix of {self.width} columns, not {width}")
        if rows <= self._inline:
            return self._run(matrix)
        # Two blocks or more a thread, so that one that starts late does not hold up the rest.
        shares = 1 if thread_count() == 1 else 2 * thread_count()
        block = min(self._block, max(self._inline // 2, -(-rows // shares)))
        block = -(-block // _FEWEST_ROWS) * _FEWEST_ROWS
        if rows <= block:
            return self._run(matrix)
        outputs = [np.empty((rows, columns)) for columns in self.widths]

        def run_block(first: int) -> None:
            parts = self._run(matrix[first : first + block])
            for output, part in zip(outputs, parts, strict=True):
                output[first : first + block] = part

        spread(run_block, range(0, rows, block))
        return outputs

    __call__ = run

    def _run(self, matrix: Floats) -> list[Floats]:
        if not matrix.flags.carray or matrix.dtype != _FLOAT:  # or the kernels would recompile
            matrix = np.array(matrix, np.float64, order="C")
        values = [matrix]
        for step, source, several in self._steps:
            joined = np.concatenate([values[s] for s in several], 1) if several else values[source]
            values.append(step.run(joined))
        return values[-1:] if self._last_alone else [values[at] for at in self._results]


def _fuse(plan: Plan, stage: Stage) -> Step:
    """A model has a program for each kind of question, and they share their equal steps."""
    jobs = [job._replace(inputs=plan.columns(job.inputs, stage.sources)) for job in stage.jobs]
    key = tuple((job.node.digest, job.inputs.tobytes(), job.offset, job.weight) for job in jobs)
    step = _FUSED.get(key)
    if step is None:
        step = _FUSED[key] = KINDS[stage.kind].fuse(jobs, stage.width)
    return step


def run(node: Node, matrix: Floats) -> Floats:
    """Plan a node and run it once."""
    return Program([node], matrix.shape[1])(matrix)[0]
