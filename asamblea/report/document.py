"""Puts a model's stored evaluation, the chart code and the styles into one HTML file."""

import base64
import hashlib
import html
import json
from string import Template

from ..evaluation import format_evaluation, stored_evaluation
from ..model import Model
from .assets import BASE_POLICY, HERE, SCRIPTS, STYLE


def render_report(model: Model) -> str:
    """A page that needs no other file, and whose policy lets it reach no host."""
    evaluation = stored_evaluation(model)
    content = {
        "name": model.name,
        "version": model.version,
        "evaluation": evaluation.model_dump(mode="json"),
        "importance": model.report.get("importance", []),
        "notes": [
            note for note in model.report.get("notes", []) if note not in evaluation.warnings
        ],
        "columns": [c.model_dump(include={"name", "kind", "reason"}) for c in model.schema.columns],
    }
    scripts = [path.read_text("utf-8") for path in (*SCRIPTS, HERE / "report.js")]
    return Template((HERE / "report.html").read_text("utf-8")).substitute(
        title=html.escape(model.name or "Model"),
        policy=f"{BASE_POLICY}; script-src {' '.join(map(_source, scripts))}",
        style=STYLE.read_text("utf-8"),
        summary=html.escape(format_evaluation(evaluation)),
        # Without a "<", no label can end the element that holds the data.
        content=json.dumps(content).replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )


def _source(text: str) -> str:
    """How a content security policy names one inline script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
