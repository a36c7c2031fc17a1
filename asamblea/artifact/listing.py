"""A line for each stored version, from its manifest alone: no kernel is loaded."""

import json
from pathlib import Path

from ..errors import ArtifactError
from . import container
from .shelf import Shelf


def list_versions(folder: Path) -> list[tuple[str, ...]]:
    """Reference, whether it is live, task, members, rule and score (or why it is refused)."""
    shelf, rows = Shelf(folder), []
    for name in shelf.names():
        for version in shelf.versions(name):
            try:
                live = "live" if shelf.live(name) == version else ""
                rows.append((f"{name}:{version}", live, *_summary(shelf.path(name, version))))
            except (ArtifactError, OSError) as error:
                rows.append((f"{name}:{version}", "", "", "", "", f"refused: {error}"))
    return rows


def _summary(path: Path) -> tuple[str, ...]:
    text, _ = container.read(path)
    try:
        manifest, score = json.loads(text), "none"
        if evaluation := manifest["report"].get("evaluation"):
            value = evaluation["metrics"][evaluation["metric"]]
            score = "none" if value is None else f"{evaluation['metric']} {value:.4g}"
        cells = manifest["schema"]["target"]["task"], len(manifest["members"]), manifest["default"]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ArtifactError("its manifest is invalid") from error
    return *map(str, cells), score
