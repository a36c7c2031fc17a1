"""What `train` prints: the decisions about the table, the scores, and what to be wary of."""

import textwrap
from collections import Counter

from ..evaluation import format_evaluation, printable, stored_evaluation
from ..evaluation.wording import NAMES, figure, plural
from ..model import Model
from ..schema.cells import show_all

_WIDTH = 100
_LEADING_COLUMNS = 5


def headline(model: Model) -> str:
    evaluation = stored_evaluation(model)
    metric = evaluation.metric
    return f"{NAMES[metric]} {figure(evaluation.metrics[metric])} ({evaluation.method})"


def format_summary(model: Model) -> str:
    cautions = model.report["cautions"]
    notes = [note for note in model.report["notes"] if note not in cautions]
    blocks = [
        "\n".join([_overview(model), *(_wrap(note, "  - ") for note in _decisions(model) + notes)]),
        format_evaluation(stored_evaluation(model)),
        _importance(model),
        *(_wrap(caution, "") for caution in cautions),
    ]
    return "\n\n".join(block for block in blocks if block)


def _overview(model: Model) -> str:
    schema, members = model.schema, model.ensemble.members
    kinds = Counter(member.kind for member in members)
    used = sum(column.kind != "ignored" for column in schema.columns)
    return _wrap(
        f"Trained {plural(len(members), 'member')} ({', '.join(kinds)}) to predict "
        f"{schema.target.name!r} ({schema.target.task}) from {plural(used, 'column')} "
        f"of {plural(model.provenance['rows'], 'row')}.",
        "",
    )


def _decisions(model: Model) -> list[str]:
    """The target's reason and the columns', with those that were treated alike on one line."""
    target = model.schema.target
    alike: dict[tuple[str, str], list[str]] = {}
    for column in model.schema.columns:
        alike.setdefault((column.kind, column.reason), []).append(column.name)
    lines = [f"Target, {target.task}: {target.reason}."]
    for (kind, reason), names in sorted(alike.items()):
        verdict = "Left out" if kind == "ignored" else kind.capitalize()
        lines.append(f"{verdict}: {show_all(names, 12)}" + (f" ({reason})." if reason else "."))
    return lines


def _importance(model: Model) -> str:
    found = model.report["importance"][:_LEADING_COLUMNS]
    leading = [entry["column"] for entry in found if entry["mean"] > 2 * entry["sd"]]
    return _wrap(f"It leans most on: {', '.join(leading)}.", "") if leading else ""


def _wrap(text: str, bullet: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
