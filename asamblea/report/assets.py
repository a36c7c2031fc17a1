"""Where the scripts and styles that draw an evaluation are, in the order that they load."""

from importlib.metadata import distribution
from pathlib import Path

HERE = Path(__file__).parent

# Plotly's Python package carries plotly.js. Only that file is used, so it is never imported.
_PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))

SCRIPTS = (_PLOTLY, HERE / "elements.js", HERE / "charts.js", HERE / "findings.js")
STYLE = HERE / "style.css"

# What the report and the page both allow. Plotly sets inline styles, and draws heat maps as images.
BASE_POLICY = "default-src 'none'; base-uri 'none'; img-src data:; style-src 'self' 'unsafe-inline'"
