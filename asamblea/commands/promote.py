"""`asamblea promote`: choose the version that a model's name stands for."""

from pathlib import Path

import click

from .options import artifacts_option


@click.command("promote")
@click.argument("name")
@click.argument("version", type=click.IntRange(min=1))
@click.option("--force", is_flag=True, help="Even if its inputs, task or label type changed.")
@artifacts_option
def command(name: str, version: int, force: bool, artifacts: Path) -> None:
    """Make a version live, or roll back to an earlier one."""
    from ..artifact import Shelf

    Shelf(artifacts).promote(name, version, force)
    click.echo(f"{name}:{version} is live")
