"""A history in words and a table: the verdict first."""

from ..evaluation.formatting import figure, format_table, plural, printable
from ..evaluation.metrics import METRICS
from .drift import FEWEST_ROWS
from .history import History, Period, Score

_MOST_NAMED = 3  # drifted features in a line of the table


def findings(history: History) -> list[str]:
    """What a reader should know first."""
    whole, metric = history.whole, METRICS[history.metric]
    drift, name = whole.drift, f"{history.model}:{history.version}"
    changes = [each for each in (*drift.features, drift.output) if each.drifted]
    verdict = "have drifted from" if changes else "are like"
    lines = [f"{name}: taken together, the {plural(drift.rows, 'row')} {verdict} training's."]
    if drift.rows < FEWEST_ROWS:
        lines = [f"{name}: it takes {FEWEST_ROWS} rows to judge drift, not {drift.rows}."]
    lines += [f"{one.name} (distance {one.distance:.2f}): {one.change}." for one in changes]
    judged = [period for period in history.periods if period.drift.rows >= FEWEST_ROWS]
    if drift.rows >= FEWEST_ROWS and (short := len(history.periods) - len(judged)):
        lines.append(
            f"Drift is not judged in {short:,} of {plural(len(history.periods), 'period')}, as it "
            f"takes {FEWEST_ROWS} rows. A longer --period holds more."
        )
    if alarms := [period for period in judged if period.drift.alarm]:
        count = plural(len(judged), "period")
        lines.append(f"Drift shows in {len(alarms):,} of {count}, first in {alarms[0].start}.")
        if not drift.alarm and 2 * len(alarms) > len(judged):
            lines.append(
                "As the whole has not drifted, that may be a season or another cycle: each period "
                "is compared with all of training, not with its like."
            )
    scores = [
        (history.held_out, f"{figure(history.held_out)} at training"),
        (whole.expected, f"{figure(whole.expected)} expected"),
        (whole.real, f"{_span(whole.real)} on {plural(whole.labelled, 'labelled row')}"),
    ]
    if known := [text for value, text in scores if value is not None]:
        lines.append(f"The {metric.title}: {', '.join(known)}.")
    if whole.headline and history.headline != history.metric:
        lines.append(f"The {METRICS[history.headline].title}: {_span(whole.headline)}.")
    if whole.changed:
        amount = f"by {figure(whole.changed)} on average"
        if metric.task == "classification":
            amount = f"in {whole.changed:.2%} of rows"
        lines.append(f"Replayed, {name} differs from the logged answers {amount}.")
    if whole.changed and whole.gain:
        word = metric.clearly(whole.gain.interval) or "not clearly better or worse"
        lines.append(
            f"As far as the labels show, it is {word} than those answers: "
            f"the difference in {metric.title} is {_span(whole.gain)}."
        )
    if labels := history.labels:
        lines.append(
            f"Labels: {labels.matched:,} matched, {labels.unmatched:,} unmatched, "
            f"{labels.blank:,} blank, {labels.repeated:,} repeated, and "
            f"{plural(labels.conflicting, 'ID')} left out for conflicting targets. "
            f"Rows not scored because an earlier row has their ID: {labels.repeated_rows:,}."
        )
    return lines


def period_table(history: History) -> list[list[str]]:
    """A header, and a line for each period. Columns that would be empty are left out."""
    title, replayed = METRICS[history.metric].title, bool(history.whole.changed)

    def line(period: Period) -> list[str]:
        drift, logged = period.drift, period.logged if replayed else None
        names = drift.drifted[:_MOST_NAMED] + ["..."] * (len(drift.drifted) > _MOST_NAMED)
        no_drift = "none" if drift.rows >= FEWEST_ROWS else "too few rows"
        return [
            period.start,
            f"{drift.rows:,}",
            ", ".join(names + ["the output"] * drift.output.drifted) or no_drift,
            figure(period.expected),
            f"{period.labelled:,}" if period.labelled else "-",
            figure(period.real.value if period.real else None),
            figure(logged.value if logged else None),
        ]

    header = ["period", "rows", "drifted", f"expected {title}", "labelled", title, "as logged"]
    lines = [line(period) for period in (*history.periods, history.whole)]
    shown = [at for at, cell in enumerate(lines[-1]) if cell != "-"]
    return [[cells[at] for at in shown] for cells in (header, *lines)]


def format_history(history: History) -> str:
    first, last = ("\n".join(map(printable, x)) for x in (findings(history), history.warnings))
    return "\n\n".join(filter(None, [first, format_table(period_table(history)), last]))


def _span(score: Score | None) -> str:
    if score is None or score.interval is None:
        return figure(score.value if score else None)
    return "{} ({} to {})".format(*map(figure, (score.value, *score.interval)))
