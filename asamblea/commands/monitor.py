"""`asamblea monitor`: drift and scores by period, on a prediction log or a table."""

from pathlib import Path
from typing import Any

import click

from .options import artifacts_option, file_options, html_file


@click.command("monitor")
@click.argument("model")
@click.argument("data", metavar="DATA|LOG_FOLDER")
@click.option("--labels", metavar="FILE", help="A table of IDs and the targets that came later.")
@click.option("--id", "id_column", metavar="COL", help="The column of IDs.  [default: id]")
@click.option(
    "--period",
    type=click.Choice(["hour", "day", "week", "month"], case_sensitive=False),
    help="What dated rows are grouped by.  [default: day]",
)
@click.option("--time", metavar="COL", help="The dates.  [default: a log's, or the model's first]")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@click.option("--output", type=html_file, metavar="FILE.html", help="Also write a page of charts.")
@file_options
@artifacts_option
def command(
    model: str,
    data: str,
    labels: str | None,
    id_column: str | None,
    period: Any,
    time: str | None,
    as_json: bool,
    output: Path | None,
    artifacts: str,
    **reading: Any,
) -> None:
    """Show whether MODEL still fits the rows of a table or a prediction log.

    A log's rows are answered again, so naming another version is a test of it on real requests.
    """
    from ..artifact.registry import ModelRegistry
    from ..io.files import read_blocks, read_table
    from ..io.table import FileOptions
    from ..monitoring.formatting import format_history
    from ..monitoring.history import Monitor
    from ..monitoring.sources import LateLabels, find_log, read_log

    if id_column and not labels:
        raise click.UsageError("--id names a column of --labels, so give that too")
    loaded, id_column = ModelRegistry(artifacts).load(model), id_column or "id"
    schema, log = loaded.schema, find_log(data, loaded.name)
    reading["usual_encoding"] = schema.encoding
    late = None
    if labels:
        # The options describe DATA, unless that is a log.
        table = read_table(labels, **(reading if log else {"usual_encoding": schema.encoding}))
        late = LateLabels(table, id_column, schema.target)
    needed = [*(column.name for column in schema.columns), schema.target.name, id_column]
    blocks = read_blocks(data, FileOptions(**reading), needed)
    history = Monitor(loaded, period, time, late, id_column).run(read_log(log) if log else blocks)
    if output:
        from ..monitoring.page import render_history

        output.write_bytes(render_history(history).encode())
    click.echo(history.model_dump_json() if as_json else format_history(history))
