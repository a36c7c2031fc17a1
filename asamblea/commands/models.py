"""`asamblea models`: what a folder holds."""

from pathlib import Path

import click

from .options import artifacts_option


@click.command("models")
@artifacts_option
def command(artifacts: Path) -> None:
    """List the stored models, their versions and their held-out scores."""
    from ..artifact.listing import list_versions

    rows = list_versions(artifacts)
    if not rows:
        click.echo(f"No models in {artifacts} yet. Try: asamblea train example:digits", err=True)
        return
    table = [("model", "live", "task", "members", "rule", "held-out score"), *rows]
    widths = [max(len(row[place]) for row in table) for place in range(5)]
    for *cells, last in table:
        click.echo("  ".join([*map(str.ljust, cells, widths), last]))
