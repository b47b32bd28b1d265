"""`reweigh fit --report`."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from loans import loans

from reweigh import load

MARKUP = "<img src=x onerror=\"document.title='run'\"> {{7*7}} $^$"

# The page is put in a frame, because a browser's window cannot be as narrow as a telephone.
PROBE = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe width="340" srcdoc="{page}" onload="
  const page = this.contentDocument;
  page.querySelector('details').open = true;
  document.querySelector('pre').textContent = JSON.stringify({{
    heading: page.querySelector('h1').textContent,
    columns: [...page.querySelectorAll('h3')].map(each => each.textContent),
    widths: [...page.images].map(each => each.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }});"></iframe>"""


def pictures(page):
    found = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)"', page)
    return [(title, ElementTree.fromstring(base64.b64decode(svg))) for title, svg in found]


def report(reweigh, words):
    result = reweigh(f"fit {words} --rounds 20 --no-tuning --report page.html")
    assert result.status == 0, result.err
    return result, Path("page.html").read_text(encoding="utf-8")


def test_a_report_has_the_scores_and_finds_a_flipped_label_by_its_line(reweigh):
    X = np.random.default_rng(0).normal(size=(200, 2)).round(2)
    X[:, 0] += np.sign(X[:, 0])  # no row is near the boundary
    labels = np.where(X[:, 0] > 0, "yes", "no")
    labels[(flipped := np.abs(X[:, 0] - 2).argmin())] = "no"
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": labels})
    Path("rows.csv").write_text("# a comment\n" + table.write_csv())
    result, page = report(reweigh, f"{Path('rows.csv').resolve()} --json")
    assert f"<b>Holdout</b> accuracy: {result.json['test']['accuracy']:.2%}" in page
    listed = re.findall(r"<tr><td[^>]*>(\d+)</td><td>(\w+)", page.split('id="suspects"')[1])
    assert (str(flipped + 3), "no") in listed[:3]
    assert [label for _, label in listed] == [labels[int(line) - 3] for line, _ in listed]
    assert {title for title, _ in pictures(page)} == {
        *("Error by round", "Margins", "Calibration", "ROC", "Confusion matrix"),
        "Precision and recall",
        *("Importance", "Boundary", "Curve"),
    }
    assert "http" not in re.sub(r"base64,[^\"]*|http-equiv", "", page)
    assert os.getcwd() not in page


def test_a_test_file_s_pictures_leave_out_unknown_labels(reweigh, people):
    test = people.head(30).with_columns(people["label"].head(30).scatter([0, 1], ["new", None]))
    test.write_csv("test.csv")
    result, page = report(reweigh, "people.csv --test test.csv --depth 2 --json")
    assert "leave out 1 whose label" in page
    matrix = dict(pictures(page))["Confusion matrix"]
    counts = [int(text) for text in matrix.itertext() if text.isdigit()]
    assert counts == [
        count for row in result.json["test"]["confusion"][:2] for count in row if count
    ]


def test_the_report_judges_by_cost_and_its_pictures_agree(reweigh):
    X, y = loans(3000)
    X.round(4).assign(outcome=y).to_csv("loans.csv", index=False)
    result, page = report(reweigh, "loans.csv --costs bad=6,good=1 --json")
    scores = result.json["test"]
    assert scores["accuracy"] < scores["baseline"]
    top = html.unescape(page.split("<h2>")[0])
    assert "In cost, the model's answers are better than always" in top
    assert f"cost {scores['cost']:.6g} a row" in top
    assert f"would cost {scores['baseline_cost']:.6g}" in top
    assert "Warning" not in top.split("</style>")[1]
    drawn = dict(pictures(page))
    counts = [int(text) for text in drawn["Confusion matrix"].itertext() if text.isdigit()]
    assert counts == np.ravel(scores["confusion"]).tolist()
    assert "Cost by round" in drawn


def test_the_report_prints_the_card_that_was_saved(reweigh):
    X, y = loans(1500)
    X.round(4).assign(outcome=y).to_csv("loans.csv", index=False)
    assert reweigh("fit loans.csv --scorecard --report page.html -o card.json").status == 0
    page = html.unescape(Path("page.html").read_text(encoding="utf-8"))
    card = load("card.json").scorecard()
    tables = page.split("Start at")[1].split("</details>")[0]
    printed = re.findall(r"<tr><td[^>]*>(.*)</td><td[^>]*>(.*)</td></tr>", tables)
    steps = [step for curve in card.curves for step in curve.steps()]
    assert printed == [(words, card.in_words(points)) for words, points in steps]


def test_a_tuned_model_s_report(reweigh, people):
    flipped = people["score"].arg_max()
    people.with_columns(people["label"].scatter(flipped, "no")).write_csv("rows.csv")
    assert reweigh("fit rows.csv --depth 4 --report page.html -o model.json").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Cross-validation" in dict(pictures(page))
    assert f">{flipped + 2}</td><td>no</td><td>yes</td>" in page
    assert reweigh("evaluate model.json people.csv").status == 0


def test_a_regressor_s_report(reweigh, people):
    _, page = report(reweigh, "people.csv --target score --holdout 0")
    titles = [title for title, _ in pictures(page)]
    assert titles == ["Error by round", "Actual against expected", "Residuals", "Importance"]
    assert "<b>Training</b> R2" in page


def test_a_report_replaces_no_other_file(reweigh, people):
    assert "give --report another name" in reweigh("fit people.csv --report people.csv").error
    assert "file of its own" in reweigh("fit people.csv -o same --report ./same").error
    assert "no folder" in reweigh("fit people.csv --report absent/page.html").error


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_narrow_browser_names_stay_text_and_every_picture_loads(reweigh, tmp_path):
    random = np.random.default_rng(0)
    kind = np.arange(520) % 26
    names = [f"</h3>{MARKUP}", "long_" * 50, "都市"]
    table = pl.DataFrame(kind[:, None] + random.normal(size=(520, 3)).round(2), names)
    labels = pl.Series(MARKUP, [f"{k} {MARKUP}" for k in kind])
    table.with_columns(labels).write_csv("rows.csv")
    _, page = report(reweigh, "rows.csv --algorithm gentle")
    Path("probe.html").write_text(PROBE.format(page=html.escape(page)), encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, address = f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()
    command = ["chromium", *flags.split(), profile, address]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert seen["heading"] == f"Predicting {MARKUP}"
    assert sorted(seen["columns"]) == sorted(names)
    assert len(seen["widths"]) == len(pictures(page)) == 9
    assert all(seen["widths"])
    assert seen["overflow"] == 0
