"""The `asamblea` command. Subcommands are entry points, so the runtime imports none of them."""

import atexit
import gc
from importlib.metadata import distribution
from typing import Any

import click

from .errors import AsambleaError


class _Commands(click.Group):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._entries = distribution("asamblea").entry_points.select(group="asamblea.commands")

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._entries.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._entries[cmd_name].load() if cmd_name in self._entries.names else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # `asamblea predict | head`: click ends quietly
        except AsambleaError as error:
            raise click.ClickException(error.with_remedy()) from error
        except OSError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            raise click.ClickException(
                f"this command needs the library {error.name!r}, which is not installed. "
                "The serving image has none for training or for reading files: build the image "
                "with `--target full`, or install Asamblea with pip"
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="asamblea")
def main() -> None:
    """Train ensembles on a table, serve them, and see every member's vote."""
    # Importing the libraries creates some 200,000 long-lived objects, and scanning them for garbage
    # takes a tenth of a short command's time. So the first collection waits, and none runs at exit.
    gc.set_threshold(400_000)
    gc.callbacks.append(_collect_more_often)
    atexit.register(gc.freeze)


def _collect_more_often(*event: Any) -> None:
    gc.callbacks.remove(_collect_more_often)
    gc.set_threshold(20_000)
