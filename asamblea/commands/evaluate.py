"""`asamblea evaluate`: models against the known targets of a table."""

import json
from typing import Any

import click

from .options import artifacts_option, file_options, positive_option, rule_option, threshold_option


@click.command("evaluate")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@click.option("--target", help="The column of targets.  [default: the model's]")
@click.option("--group", help="Rows that share this column count as one.  [default: as trained]")
@click.option("--weight", metavar="COL", help="Each row's weight.  [default: as trained]")
@click.option("--by", metavar="COL", help="Also score each value of this column, up to 100.")
@rule_option
@threshold_option
@positive_option
@file_options
@artifacts_option
def command(
    models: tuple[str, ...],
    data: str,
    as_json: bool,
    target: str | None,
    group: str | None,
    weight: str | None,
    by: str | None,
    rule: str | None,
    threshold: float | None,
    positive: str | None,
    artifacts: str,
    **reading: Any,
) -> None:
    """Score each MODEL on DATA, and compare later ones with the first."""
    from ..artifact.registry import ModelRegistry
    from ..ensemble import PredictOptions
    from ..evaluation.formatting import format_difference, format_evaluation
    from ..evaluation.verdict import compare
    from ..io.files import read_table
    from ..schema.row_identity import group_codes, read_segments

    loaded = [ModelRegistry(artifacts).load(reference) for reference in models]
    tasks = {model.schema.target.task: name for model, name in zip(loaded, models, strict=True)}
    if len(tasks) > 1:
        each_task = " and ".join(f"{name} is for {task}" for task, name in tasks.items())
        raise click.ClickException(f"{each_task}, so they share no metric")
    table = read_table(data, **reading, usual_encoding=loaded[0].schema.encoding)
    trained = (found for model in loaded if (found := model.groups(table)) is not None)
    groups = group_codes([table.column(group)]) if group else next(trained, None)
    options = PredictOptions(rule, threshold=threshold, positive=positive)
    segments = read_segments(loaded[0].schema, table, by) if by else None
    runs = []
    for model in loaded:
        encoded, targets = model.schema.encode_labelled(table, target)
        # All models are scored with the same weights, so that their figures can be compared.
        each = (one.weights(table, targets, weight) for one in loaded)
        weights = next((found for found in each if found is not None), None)
        runs.append(
            model.evaluate_encoded(
                encoded.matrix,
                targets,
                options,
                warnings=encoded.warnings,
                groups=groups,
                weights=weights,
                segments=segments,
            )
        )
    named = [(f"{m.name}:{m.version}", run) for m, run in zip(loaded, runs, strict=True)]
    (first, reference), *others = named
    differences = [compare(run, reference, (name, first), groups) for name, run in others]

    if not as_json:
        blocks = [f"{name}\n{format_evaluation(run.evaluation)}" for name, run in named]
        click.echo("\n\n".join([*blocks, *map(format_difference, differences)]))
        return
    bodies = [
        {"model": model.name, "version": model.version, **run.evaluation.model_dump(mode="json")}
        for model, run in zip(loaded, runs, strict=True)
    ]
    paired = [difference.model_dump(mode="json") for difference in differences]
    click.echo(json.dumps({"models": bodies, "differences": paired} if paired else bodies[0]))
