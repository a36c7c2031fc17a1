"""`asamblea reproduce`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproduction",
    show_default=True,
    help="The folder for results.json and the two curves.",
)
@click.option(
    "--seeds",
    type=click.IntRange(2, 1000),
    default=12,
    show_default=True,
    help="How many times to run each experiment.",
)
def command(output: Path, seeds: int) -> None:
    """Rerun the textbook's experiments beside its printed figures."""
    from ..textbook.experiments import reproduce

    reproduce(output, seeds, click.echo)
