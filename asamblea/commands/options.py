"""Options that several commands share."""

from pathlib import Path

import click

artifacts_option = click.option(
    "--artifacts",
    type=click.Path(file_okay=False, path_type=Path),
    default="artifacts",
    envvar="ASAMBLEA_ARTIFACTS",
    show_default=True,
    help="The folder of trained models.",
)
