"""The pipeline: this thread splits the file and writes, and a pool encodes, answers and renders."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..engine.threads import thread_count
from ..ensemble import Question
from ..errors import InputError, RowError
from ..model import Model
from ..schema.encoded import Unseen, add_unseen, describe_unseen
from ..tables import FileOptions, Table, read_blocks
from ..tables.output import destination, renderer
from .results import Results

# A task is short enough for progress and Ctrl-C, and its answer small enough to hold.
_NANOSECONDS_A_TASK = 500e6
_CELLS_A_TASK = 1 << 20


@dataclass
class Summary:
    rows: int = 0
    share: float = 0.0  # of the file
    notes: list[str] = field(default_factory=list)


class _Task(NamedTuple):
    table: Table
    share: float  # of the file, once these rows are done


class _Done(NamedTuple):
    output: bytes
    rows: int
    share: float
    strangers: Mapping[str, Unseen]


def score_file(
    model: Model,
    source: str,
    output: Path | None,
    question: Question,
    *,
    ids: Sequence[str] = (),
    options: FileOptions | None = None,
    progress: Callable[[Summary], None] = lambda summary: None,
) -> Summary:
    """Write one row of results for each row of the source. No output is standard output."""
    if output and output.exists() and Path(source).exists() and output.samefile(source):
        raise InputError(f"The output would overwrite the input, {source}; name another file")
    render, results, question = renderer(output), Results(model, ids), model.resolve(question)
    summary = Summary()
    tasks = _tasks(source, options or FileOptions(), _task_rows(model, question), summary.notes)
    first = next(tasks)
    # One reading for the whole file: a block of ambiguous cells must not get another.
    schema = model.schema.adapted(first.table)

    def score(task: _Task) -> _Done:
        encoded = schema.encode(task.table, adapt=False)
        try:
            answer = model.ensemble.answer(encoded.matrix, question)
        except RowError as error:
            raise InputError(f"{task.table.place(error.row - 1)}: {error.cause}") from None
        block = render(results.frame(task.table, answer), task is first)
        return _Done(block, task.table.rows, task.share, encoded.strangers)

    strangers: Mapping[str, Unseen] = {}
    with destination(output) as write, closing(_in_order(score, chain([first], tasks))) as blocks:
        for done in blocks:
            write(done.output)
            strangers = add_unseen([strangers, done.strangers])
            summary.rows += done.rows
            summary.share = done.share
            progress(summary)
    summary.notes += describe_unseen(strangers)
    return summary


def _task_rows(model: Model, question: Question) -> int:
    ensemble = model.ensemble
    cells = max(ensemble.width, ensemble.classes, len(ensemble.members) * question.votes)
    return max(64, min(_CELLS_A_TASK // cells, int(_NANOSECONDS_A_TASK / max(ensemble.cost, 1))))


def _tasks(source: str, options: FileOptions, most: int, notes: list[str]) -> Iterator[_Task]:
    before = 0.0
    for table, share in read_blocks(source, options):
        notes += table.notes
        for start in range(0, max(table.rows, 1), most):
            part = min(1.0, (start + most) / max(table.rows, 1))
            yield _Task(table.part(start, start + most), before + part * (share - before))
        before = share


def _in_order(
    score: Callable[[_Task], _Done], tasks: Iterable[_Task]
) -> Generator[_Done, None, None]:
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="bulk")
    running: deque[Future[_Done]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(score, task))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
