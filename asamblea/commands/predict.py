"""`asamblea predict` and `asamblea explain`: one row of results for each row of a file."""

import signal
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from .options import artifacts_option, file_options, positive_option, rule_option, threshold_option

_OUTPUT = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .tsv or .parquet file to write.  [default: CSV on standard output]",
)
_IDS = click.option(
    "--id", "ids", metavar="COL", multiple=True, help="A column to copy to the output."
)


@click.command("predict")
@click.argument("model")
@click.argument("data")
@_OUTPUT
@_IDS
@click.option("--probabilities", is_flag=True, help="Add each class's probability.")
@click.option("--votes", is_flag=True, help="Add each member's vote.")
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add an interval, or a set of labels, that is right for this share of rows.",
)
@rule_option
@threshold_option
@positive_option
@file_options
@artifacts_option
def command(**given: Any) -> None:
    """Predict every row of DATA with MODEL. A DATA of - is standard input."""
    from ..ensemble import PredictOptions

    _score("predictions", PredictOptions, **given)


@click.command("explain")
@click.argument("model")
@click.argument("data")
@_OUTPUT
@_IDS
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="K",
    help="Write the K strongest reasons, in place of every column's contribution.",
)
@click.option("--label", help="The class to explain.  [default: the positive or the predicted one]")
@rule_option
@file_options
@artifacts_option
def explain(**given: Any) -> None:
    """Say what each column contributes to each row's answer. A DATA of - is standard input."""
    from ..arrays import keep_freed_buffers
    from ..explain.explanation import ExplainOptions

    keep_freed_buffers()  # A sampled explanation makes and frees large arrays for every row.
    _score("explanations", ExplainOptions, **given)


def _score(
    results: str,
    options: type,
    model: str,
    data: str,
    output: Path | None,
    ids: tuple[str, ...],
    artifacts: str,
    **asked: Any,
) -> None:
    from ..artifact.registry import ModelRegistry
    from ..batch_scoring import score_file
    from ..io.table import FileOptions

    loaded = ModelRegistry(artifacts).load(model)
    # Leaving by an exception removes the unfinished output.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    reading = FileOptions(**{f.name: asked.pop(f.name, None) for f in fields(FileOptions)})
    output = None if str(output) == "-" else output
    rows, notes = score_file(loaded, data, output, options(**asked), ids, reading)
    for note in notes:
        click.echo(note, err=True)
    if output:
        click.echo(f"Wrote {rows:,} {results} to {output}", err=True)
