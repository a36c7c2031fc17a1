"""Figures, evaluations and comparisons as text for a terminal."""

import math
from collections.abc import Sequence
from decimal import Decimal

from .metrics import METRICS
from .results import Difference, Evaluation, Interval, Metrics

_MOST_CLASSES = 8
_Cell = str | int | float | Interval | None  # a text, a count, a figure or an interval


def figure(value: float | None) -> str:
    """About four significant digits, with an exponent only for extreme sizes."""
    if value is None:
        return "-"
    size = abs(value)
    if size and not 1e-5 <= size < 1e12:
        return f"{value:.2e}"
    decimals = max(0, (2 if size < 1 else 3) - math.floor(math.log10(size))) if size else 3
    return f"{Decimal(str(value)):,.{decimals}f}"  # rounds the decimal digits, as browsers do


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Keeps a label's line breaks and escape codes from acting on the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def format_score(evaluation: Evaluation) -> str:
    """The value of the headline metric, with its interval if it has one."""
    value, interval = evaluation.metrics[evaluation.metric], evaluation.intervals[evaluation.metric]
    return figure(value) + (f", 95% interval {_text(interval)}" if interval else "")


def format_evaluation(evaluation: Evaluation) -> str:
    """A constant, one member and every rule side by side, then the verdict."""
    rows = evaluation.rows
    grouped = f" in {plural(rows.groups, 'group')}" if rows.groups else ""
    level = f" at {evaluation.quantile:g} is" if evaluation.quantile else ""
    blocks = [
        f"Scores on {plural(rows.scored, 'row')}{grouped} ({printable(evaluation.method)}): "
        f"{METRICS[evaluation.metric].title}{level} {format_score(evaluation)}",
        _scores(evaluation),
        _classes(evaluation),
        printable(evaluation.decision),
        _segments(evaluation),
        "\n".join(map(printable, [*evaluation.verdict.sentences, *evaluation.warnings])),
    ]
    return "\n\n".join(block for block in blocks if block)


def format_difference(difference: Difference) -> str:
    gaps = [(key, gap) for key, gap in difference.metrics.items() if gap is not None]
    rows = [(METRICS[key].title, gap, difference.intervals[key]) for key, gap in gaps]
    table = format_table([("", "difference", "95% interval"), *rows])
    shared = plural(difference.rows, "row")
    title = f"{difference.model} minus {difference.reference}, on the same {shared}"
    return f"{title}\n\n{table}\n\n{difference.verdict}"


def _scores(evaluation: Evaluation) -> str:
    members, metric = evaluation.members, evaluation.metric
    lines: list[tuple[str, Metrics]] = [("constant baseline", evaluation.baseline)]
    scored = [member for member in members if member.metrics.get(metric) is not None]
    if len(scored) > 2:
        median = sorted(scored, key=lambda member: member.metrics[metric] or 0)[len(scored) // 2]
        lines.append(("median member", median.metrics))
    best = [member for member in members if member.id == evaluation.verdict.best_member]
    lines += [(f"best member ({member.id})", member.metrics) for member in best]
    whole, rules = "ensemble" if len(members) > 1 else "model", evaluation.rules
    for rule, metrics in rules.items():
        lines.append((f"{whole}, {rule}" + (" *" if rule == evaluation.rule else ""), metrics))
    keys = [key for key in evaluation.metrics if any(m[key] is not None for m in rules.values())]
    rows = [(name, *map(metrics.get, keys)) for name, metrics in lines]
    return format_table([("", *(METRICS[key].title for key in keys)), *rows])


def _classes(evaluation: Evaluation) -> str:
    classes = [found for found in evaluation.per_class or () if found.rows]
    if not classes:
        return ""
    title = "class"
    if len(classes) > _MOST_CLASSES:
        title = f"hardest classes of {len(classes)}"
        classes = sorted(classes, key=lambda found: found.recall or 0)[:3]
    rows = [(str(found.label), found.rows, found.recall, found.precision) for found in classes]
    return format_table([(title, "rows", "recall", "precision"), *rows])


def _segments(evaluation: Evaluation) -> str:
    if not (segments := evaluation.segments):
        return ""
    key = evaluation.metric
    others = [k for k, value in evaluation.metrics.items() if k != key and value is not None]
    first, *titles = (METRICS[name].title for name in (key, *others))
    rows: list[Sequence[_Cell]] = [(evaluation.by, "rows", first, "95% interval", *titles)]
    for one in segments:
        scores = one.metrics[key], one.intervals[key], *map(one.metrics.get, others)
        rows.append((one.value or "(missing)", one.rows, *scores))
    return format_table(rows)


def format_table(rows: Sequence[Sequence[_Cell]]) -> str:
    cells = [list(map(_text, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([f"  {name:<{first}}", *map(str.rjust, figures, widths)])
        for name, *figures in cells
    )


def _text(cell: _Cell) -> str:
    if isinstance(cell, str):
        return printable(cell)
    if isinstance(cell, tuple):
        return " to ".join(map(figure, cell))
    return f"{cell:,}" if isinstance(cell, int) else figure(cell)
