"""`asamblea report`: a model's held-out evaluation as one HTML file."""

from pathlib import Path

import click

from .options import artifacts_option, html_file


@click.command("report")
@click.argument("model")
@click.option("--output", type=html_file, metavar="FILE.html", help="[default: NAME-VERSION.html]")
@artifacts_option
def command(model: str, output: Path | None, artifacts: str) -> None:
    """Write a report on MODEL that opens offline."""
    from ..artifact.registry import ModelRegistry
    from ..report.document import render_report

    loaded = ModelRegistry(artifacts).load(model)
    output = output or Path(f"{loaded.name}-{loaded.version}.html")
    output.write_bytes(render_report(loaded).encode())
    click.echo(output)
