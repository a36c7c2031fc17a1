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
    manifest = json.loads(container.read(path)[0])
    score = "none"
    if evaluation := manifest["report"].get("evaluation"):
        score = f"{evaluation['metric']} {evaluation['metrics'][evaluation['metric']]:.4g}"
    task = manifest["schema"]["target"]["task"]
    return task, str(len(manifest["members"])), manifest["default"], score
