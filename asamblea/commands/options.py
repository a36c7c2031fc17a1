"""Options that several commands share: the models, the decision, and how to read a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

artifacts_option = click.option(
    "--artifacts",
    type=click.Path(file_okay=False),
    metavar="FOLDER|URL",
    default="artifacts",
    envvar="ASAMBLEA_ARTIFACTS",
    show_default=True,
    help="The folder of trained models, or an s3://, gs:// or az:// URL.",
)
rule_option = click.option("--rule", help="How to combine the members.  [default: as trained]")
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Of two classes, predict --positive from this probability up.  [default: as trained]",
)
positive_option = click.option(
    "--positive", metavar="LABEL", help="The class that is looked for.  [default: as trained]"
)


def html_file(name: str) -> Path:
    """The type of an option that names a page to write."""
    if Path(name).suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("name a file that ends in .html")
    return Path(name)


Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--sheet", metavar="NAME", help="The sheet to read, in an Excel workbook."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="Whether 03/04/21 has the day, the month or the year first.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, which decides what 1,234 is.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The text's encoding, such as cp1251 or gbk. A model remembers its training file's.",
    ),
    click.option("--separator", metavar="CHAR", help="What parts the cells: ';', tab or space."),
    click.option(
        "--no-header/--header",
        default=None,
        help="Whether the first line is a row. The columns are then named 0, 1, 2 and so on.",
    ),
)


def file_options(command: Command) -> Command:
    """Add the options that `read_table` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
