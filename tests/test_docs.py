"""The examples of each page run, in order, in a folder with the files that they name."""

import re
import shlex
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

from reweigh.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(\w+) ?(\S*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def write_files():
    random, n_rows = np.random.default_rng(0), 120
    months, plan = random.integers(1, 60, n_rows), random.choice(["basic", "plus"], n_rows)
    churned = np.where(months + 20 * (plan == "plus") < random.normal(35, 8, n_rows), "yes", "no")
    ids = [f"c{row}" for row in range(n_rows)]
    customers = pd.DataFrame({"id": ids, "months": months, "plan": plan, "churned": churned})
    votes = pd.DataFrame({f"rule {age}": np.where(months < age, "yes", "no") for age in (15, 30)})
    tables = {
        "customers": customers[:100],
        "labelled": customers[100:],
        "new": customers[100:].drop(columns="churned"),
        "votes": votes.assign(churned=churned),
        "new-votes": votes,
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    said = np.where(churned == "yes", "claim the prize by day", "see you at lunch on day")
    messages = pd.DataFrame({"message": [f"{text} {n}" for n, text in enumerate(said)]})
    messages["label"] = np.where(churned == "yes", "spam", "ham")
    messages.to_csv("messages.csv", index=False)
    for n, text, label in messages.itertuples():
        for folder in Path("mail", label), Path("inbox"):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{n}.txt").write_text(text)
    for folder in map(Path, ("samples", "new-samples")):
        folder.mkdir()
        for label, odds in ("benign", [0.6, 0.3, 0.1]), ("zbot", [0.2, 0.3, 0.5]):
            lines = random.choice(["mov", "add", "nop"], (12, 20), p=odds)
            (folder / f"{label}.txt").write_text("\n".join(map(" ".join, lines)))


def run(command):
    assert main(shlex.split(command, comments=True)[1:]) == 0, command


def check_shown(shown, printed):
    """The lines that a page shows were printed, in that order."""
    lines = (line.strip() for line in printed.splitlines())
    for line in filter(None, map(str.strip, shown.splitlines())):
        assert line == "..." or line in lines, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    write_files()
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    if "import onnxruntime" in text:
        pytest.importorskip("onnxruntime")
    for block in BLOCK.finditer(text):
        language, file, content = block[1], block[2], dedent(block[3])
        if file:
            Path(file).write_text(content)
        elif language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(3))  # so tracebacks name the line
            exec(compile(lines_above + content, str(page), "exec"), names)
        elif language == "text":
            check_shown(content, capsys.readouterr().out)
        elif language == "console":
            command, _, shown = content.removeprefix("$ ").partition("\n")
            run(command)
            check_shown(shown, capsys.readouterr().out)
        elif language == "sh":  # but for installing, benchmarks, and a cluster's made-up address
            for command in re.findall(r"^reweigh (?!.*--scheduler).*", content, re.MULTILINE):
                run(command)


def links(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    return [(page.parent / path if path else page, anchor) for path, anchor in LINK.findall(prose)]


def test_the_readme_links_every_page():
    assert {target for target, _ in links(PAGES[0])} >= set(PAGES[1:])


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
