"""`asamblea serve`."""

from typing import Any

import click

from ...commands.options import artifacts_option
from .options import read_settings, server_options


@click.command("serve")
@artifacts_option
@server_options
def command(**options: Any) -> None:
    """Serve the trained models over HTTP."""
    from ..process.launch import launch

    launch(read_settings(options))
