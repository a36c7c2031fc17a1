"""The README's worked example runs as it is written, and the manual's links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

from servers import ASAMBLEA, PATIENCE, Server, environment, wait_until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
# A command runs to the end of its line, or further inside quotes. What it prints follows it.
COMMAND = re.compile(r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run(command):
    path = f"{Path(ASAMBLEA).parent}{os.pathsep}{os.environ['PATH']}"
    ended = subprocess.run(
        command,
        shell=True,
        env=environment({"PATH": path, "no_proxy": "localhost"}),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode == 0, f"{command}\n{ended.stderr}"
    return ended.stdout


def matches(shown, printed):
    """Whether the README shows this output. It may break lines, and `…` stands for any text."""
    parts = (re.escape("".join(part.split())) for part in shown.split("…"))
    return re.fullmatch(".*?".join(parts), "".join(printed.split()))


def logged_rows():
    return sum(file.read_bytes().count(b"\n") for file in Path("log").glob("*/*"))


def test_the_readmes_worked_example_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    example = (ROOT / "README.md").read_text().split("## A worked example")[1].split("\n## ")[0]
    ran, names, port = [], {}, 0
    with ExitStack() as stack:
        for language, block in CODE_BLOCK.findall(example):
            if language == "python":
                exec(block, names)
            elif language == "sh":
                program, command, *options = shlex.split(block)
                assert (program, command) == ("asamblea", "serve")
                port = stack.enter_context(Server(None, *options)).port
            for command, shown in COMMAND.findall(block):
                if command.startswith("asamblea monitor"):  # the log is written after the answer
                    wait_until(lambda: logged_rows() == 1000, "July's rows in the log", 30)
                printed = run(command.replace("localhost:8000", f"localhost:{port}"))
                assert matches(shown, printed), f"{command}\n{printed}"
                ran.append(command)

    assert len(ran) == example.count("\n$ ") > 0
    assert "monthly_fee" in Path("monitor.html").read_text()
    assert names["drifted"] == ["monthly_fee"]
    served = json.loads(Path("answers.json").read_text())["predictions"]
    assert served == names["labels"].tolist()


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    links = [
        (page, file, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert any(anchor for _, _, anchor in links)
    broken = []
    for page, file, anchor in links:
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
