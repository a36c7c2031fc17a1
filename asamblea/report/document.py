"""The HTML report: a model's stored evaluation, the chart code and the styles in one file."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from ..evaluation.formatting import format_evaluation
from ..evaluation.metrics import METRICS
from ..model import Model

_HERE = Path(__file__).parent

# Plotly's Python package carries plotly.js. Only that file is used, so it is never imported.
_PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))

# In the order that they load. The service's page uses them too.
_SHARED = ("elements", "glossary", "charts", "thresholds", "findings", "drift")
SCRIPTS = (_PLOTLY, *(_HERE / f"{name}.js" for name in _SHARED))
STYLE = _HERE / "style.css"

_COLUMN_FIELDS = {"name", "kind", "reason", "remarks"}

# What the report and the page both allow. Plotly sets inline styles, and draws heat maps as images.
BASE_POLICY = "default-src 'none'; base-uri 'none'; img-src data:; style-src 'self' 'unsafe-inline'"


def render_report(model: Model) -> str:
    """A page that needs no other file, and whose policy lets it reach no host."""
    report = model.findings
    evaluation = report.held_out()
    content = {
        "name": model.name,
        "version": model.version,
        "evaluation": evaluation.model_dump(mode="json"),
        "importance": [column.model_dump() for column in report.importance],
        "notes": [note for note in report.notes if note not in evaluation.warnings],
        "routine": report.routine,
        "columns": [c.model_dump(include=_COLUMN_FIELDS) for c in model.schema.columns],
    }
    return render_page(model.name, format_evaluation(evaluation), content, _HERE / "report.js")


def render_page(name: str | None, summary: str, content: Mapping[str, object], script: Path) -> str:
    """A page on which `script` draws `content`. Without scripts, it shows the summary."""
    scripts = [metrics_script(), *(path.read_text("utf-8") for path in (*SCRIPTS, script))]
    return Template((_HERE / "report.html").read_text("utf-8")).substitute(
        title=html.escape(name or "Model"),
        policy=f"{BASE_POLICY}; script-src {' '.join(map(_source, scripts))}",
        style=STYLE.read_text("utf-8"),
        summary=html.escape(summary),
        # Without a "<", no label can end the element that holds the data.
        content=json.dumps(content).replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )


def metrics_script() -> str:
    """What the scripts need to know of each metric."""
    table = {name: {"title": m.title, "better": m.better} for name, m in METRICS.items()}
    return f"const METRICS = {json.dumps(table)};"


def _source(text: str) -> str:
    """How a content security policy names one inline script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
