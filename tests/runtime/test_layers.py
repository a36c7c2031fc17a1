"""The packages depend on each other one way, and light commands stay light."""

import ast
import importlib.util
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {"asamblea": "asamblea", "training": "asamblea.training", "service": "asamblea.service"}


def package_of(file):
    folder, *rest = file.relative_to(ROOT).parent.parts
    return ".".join([PACKAGES[folder], *rest])


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), package_of(file)
            )
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("asamblea", ("asamblea.training", "asamblea.service", "fastapi", "starlette", "sklearn")),
        ("training", ("asamblea.service", "fastapi", "starlette")),
        ("service", ("asamblea.training", "sklearn")),
    ],
)
def test_no_import_points_backwards(folder, forbidden):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [(f.name, n) for f in files for n in imports(f) if n.startswith(forbidden)] == []


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {package_of(file) for folder in PACKAGES for file in (ROOT / folder).rglob("*.py")}
    assert set(listed) == found


def test_help_loads_no_numerical_library():
    script = """
import sys
from asamblea.cli import main
main(["--help"], standalone_mode=False)
assert not {"numpy", "pydantic", "fastapi"} & set(sys.modules)
"""
    listing = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(name in listing for name in ("train", "serve", "predict", "import"))
