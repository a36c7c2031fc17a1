"""`asamblea train`."""

import time
from pathlib import Path
from typing import Any

import click

from ...commands.options import artifacts_option, file_options


def _parse_pairs(_: click.Context, option: click.Option, pairs: tuple[str, ...]) -> dict[str, str]:
    by_column = {}
    for pair in pairs:
        column, equals, value = pair.rpartition("=")
        if not equals:
            example = "zip=category" if option.name == "types" else "income=up"
            raise click.BadParameter(f"write {pair!r} as {option.metavar}, such as {example}")
        by_column[column] = value
    return by_column


@click.command()
@click.argument("data")
@click.option("--target", metavar="COL", help="The column to predict.")
@click.option("--name", help="The model's name.  [default: the file's]")
@click.option(
    "--recipe",
    metavar="NAME|FILE",
    help="auto, bagged-trees, bagged-svm, knn-svr-stack, or a TOML file.  [default: auto]",
)
@click.option("--members", type=int, help="The size of each bag; for auto, the most to keep.")
@click.option(
    "--rule",
    type=click.Choice(["vote", "sum", "mean", "weighted", "stack"]),
    help="How members are joined.  [default: the recipe's]",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="[default: decided from the target]",
)
@click.option("--seed", type=int, help="The same seed gives the same model.  [default: 0]")
@click.option("--test", metavar="FILE", help="Score the finished model on this table.")
@click.option("--drop", metavar="COL", multiple=True, help="Leave a column out.")
@click.option("--keep", metavar="COL", multiple=True, help="Use a column that would be left out.")
@click.option(
    "--type",
    "types",
    metavar="COL=KIND",
    multiple=True,
    callback=_parse_pairs,
    help="Read a column as number, category, boolean, date or text. The kinds exact-category and "
    "merged-category settle whether spellings that differ in case stay apart.",
)
@click.option("--missing", metavar="VALUE", multiple=True, help="A value that means missing.")
@click.option("--group", metavar="COL", help="Never split the rows that share this column.")
@click.option("--time", metavar="COL", help="Always score on rows later than those fitted on.")
@click.option(
    "--metric",
    metavar="NAME",
    help="Train for this, such as roc_auc, log_loss, mae or poisson_deviance.",
)
@click.option("--quantile", metavar="Q", help="Predict this quantile, such as 0.9.")
@click.option("--positive", metavar="LABEL", help="The class looked for.  [default: the rarer]")
@click.option("--threshold", metavar="P", help="Predict it from this probability up.")
@click.option("--cost-ratio", metavar="R", help="Missing it costs R false alarms.")
@click.option("--weight", metavar="COL", help="How many times each row counts.")
@click.option(
    "--monotone",
    metavar="COL=up|down",
    multiple=True,
    callback=_parse_pairs,
    help="The prediction may only rise, or only fall, with this column.",
)
@click.option("--balanced/--no-balanced", default=None, help="Let every class count the same.")
@click.option("--like", metavar="MODEL", help="Reuse a model's name, recipe, schema and options.")
@click.option("--promote", is_flag=True, help="Make the new version live.")
@click.option("--time-limit", metavar="SECONDS", type=float, help="For auto.  [default: 60]")
@click.option("--latency", metavar="MS", help="Prune to answer a row in this time.")
@click.option("--jobs", type=int, help="Members fitted at a time.  [default: one a core]")
@click.option("--dask", metavar="ADDRESS", help="Fit the members on this Dask cluster.")
@file_options
@artifacts_option
def command(
    data: str, name: str | None, like: str | None, promote: bool, artifacts: str, **options: Any
) -> None:
    """Train an ensemble on a table, score it and store it.

    DATA is a CSV, Parquet, Excel or JSON Lines file, or example:digits or example:diabetes.
    An empty value, as in --threshold '', ends an option that was inherited.
    """
    started = time.monotonic()  # before the imports, which count against --time-limit
    from ...artifact.registry import ModelRegistry, check_name, name_from, parse_reference
    from ..summary import format_summary
    from ..trainer import train_since

    if name is None:
        stem = Path(data.removeprefix("example:").removesuffix(".gz")).stem
        name = parse_reference(like)[0] if like else name_from(stem)
    check_name(name)
    registry = ModelRegistry(artifacts, click.echo)
    registry.storage.prepare()  # fail now, rather than after a long fit
    model = train_since(
        started, data, name=name, like=like, artifacts=artifacts, progress=True, **options
    )
    click.echo(format_summary(model))

    version = registry.save(model, name, promote=promote)
    live = registry.live(name)
    click.echo(f"\nStored {name}:{version} in {registry.path(name, version)}.", nl=False)
    if live == version:
        click.echo(" It is live.")
    else:
        click.echo(f" Version {live} stays live until: asamblea promote {name} {version}")
