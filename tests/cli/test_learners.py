"""`--learner pool` and `--learner hmm`, from fit to predict and evaluate."""

import gzip
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from reweigh import HMMBoostClassifier, PoolBoostClassifier, load

HMM = "--learner hmm --restarts 8 --iterations 20"


def write_votes(labels, votes):
    """Write a pool with a liar, abstentions and a score; give it as Python would have it."""
    random = np.random.RandomState(0)
    y = random.randint(2, size=200)
    X = np.where(random.rand(200, 4) < [0.7, 0.15, 0.7, 0.65], y[:, None], 1 - y[:, None]) * 1.0
    X[random.rand(200) < 0.5, 2] = np.nan
    score = (y + random.randn(200)).round(3)
    table = {
        name: [None if np.isnan(vote) else votes[int(vote)] for vote in column]
        for name, column in zip(["a", "liar", "shy", "d"], X.T, strict=True)
    }
    pl.DataFrame(table | {"score": score, "label": np.array(labels)[y]}).write_csv("votes.csv")
    return np.c_[X, score], y


@pytest.mark.parametrize(
    ("labels", "votes"),
    [
        (["ham", "spam"], ["ham", "spam"]),
        (["-1", "1"], ["-1", "+1"]),
        (["False", "True"], ["FALSE", "TRUE"]),
        (["007", "010"], ["007", "010"]),
        (["007", "7"], ["007", "7"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["false", "true"], ["0", "1"]),
    ],
)
def test_a_pool_is_that_of_python(reweigh, labels, votes):
    X, y = write_votes(labels, votes)
    expected = PoolBoostClassifier(random_state=0).fit(X, y)
    fitted = reweigh("fit votes.csv --learner pool --holdout 0 -o pool.json --json").json
    assert [(m["column"], m["flipped"], m["threshold"]) for m in fitted["team"]] == [
        (m.column, m.flipped, m.threshold) for m in expected.team_
    ]
    assert reweigh("evaluate pool.json votes.csv --json").json["accuracy"] == expected.score(X, y)
    _, *rows = reweigh("predict pool.json votes.csv --proba").rows
    assert np.allclose([float(row[2]) for row in rows], expected.predict_proba(X)[:, 1])


def test_the_team_is_shown_and_a_stray_vote_is_named(reweigh):
    X, _ = write_votes(["ham", "spam"], ["ham", "spam"])
    fitted = reweigh(
        "fit votes.csv --learner pool --reuse --rounds 12 -o pool.json --report r.html"
    )
    for shown in fitted.out, reweigh("explain pool.json").out:
        assert "liar, flipped" in shown
        assert "and 2 more" in shown
    *_, lines = reweigh("explain pool.json --top 12").out.partition("abstains")
    silence = dict(re.findall(r"\d+ +(\w+).* (\S+) *\n", lines))
    assert (silence["shy"], silence["liar"]) == (f"{100 * np.isnan(X[:, 2]).mean():g}%", "never")
    assert "<td>liar, flipped</td>" in Path("r.html").read_text()
    assert "Holdout accuracy" in fitted.out
    assert "liar = " in reweigh("explain pool.json votes.csv --line 2").out
    assert "12 rounds of a pool" in Path("r.html").read_text()
    Path("new.csv").write_text("a,liar,shy,d,score\nham,eggs,,ham,0.5\n")
    assert "line 2, 'liar': 'eggs' is not one" in reweigh("predict pool.json new.csv").error


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ("--learner pool --depth 2", "--depth is not for --learner pool"),
        ("--learner pool --states 2", "--states is not for --learner pool"),
        ("--learner pool --task regression", "--learner pool"),
        ("--reuse", "--reuse is not for --learner tree"),
        ("--learner hmm --target label", "--target is not for --learner hmm"),
        ("--learner hmm", "is not a folder"),
    ],
)
def test_options_must_suit_the_learner(reweigh, options, fault):
    write_votes(["0", "1"], ["0", "1"])
    assert fault in reweigh(f"fit votes.csv {options}").error


def sequences(label, count, seed=0, tokens=("mov", "add", "jmp", "nop")):
    random = np.random.RandomState([seed, len(label)])
    shares = [0.4, 0.3, 0.2, 0.1][:: 1 if label == "benign" else -1]
    return [random.choice(tokens, 60, p=shares).tolist() for _ in range(count)]


def write_classes(folder, separator=" ", **options):
    Path(folder).mkdir()
    for label in ("benign", "zbot"):
        lines = map(separator.join, sequences(label, 20, **options))
        Path(folder, f"{label}.txt").write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("separator", "tokens"), [(" ", "mov add jmp nop"), (",", "1 2 3 40"), ("", "A C G T")]
)
def test_a_file_for_each_class(reweigh, separator, tokens):
    write_classes("train", separator, tokens=tokens.split())
    write_classes("test", separator, tokens=tokens.split(), seed=1)
    Path("train/index.csv").write_text("sample,length\n")
    Path("train/.DS_Store").write_bytes(b"\0\xff")
    result = reweigh(f"fit train {HMM} --test test -o hmm.json --json")
    assert "left out 'index.csv'" in result.err
    assert result.json["classes"] == ["benign", "zbot"]
    assert sorted(load("hmm.json").symbols_) == sorted(tokens.split())
    tested = reweigh("evaluate hmm.json test --json").json
    assert tested == result.json["test"]
    assert tested["accuracy"] == tested["boosted"]["accuracy"] > 0.9
    assert min(tested["average"]["auc"], tested["best"]["auc"]) > 0.9
    head, *rows = reweigh("predict hmm.json test").rows
    assert head == ["file", "line", "prediction"]
    assert np.mean([file == f"{label}.txt" for file, _, label in rows]) == tested["accuracy"]


def test_a_folder_for_each_class(reweigh):
    for label in ("benign", "zbot"):
        Path("data", label).mkdir(parents=True)
        for number, tokens in enumerate(sequences(label, 12)):
            text = "\r\n".join(tokens).encode()
            Path("data", label, f"{number}.gz").write_bytes(gzip.compress(text))
    result = reweigh(f"fit data {HMM} -o hmm.json")
    assert "on 6 rows" in result.out
    assert all(name in result.out for name in ("average restart", "best restart", "boosted"))
    assert "refitted on all 24 sequences" in result.err
    assert reweigh("predict hmm.json data/zbot/3.gz").rows == [["prediction"], ["zbot"]]
    assert len(reweigh("predict hmm.json data/benign").rows) == 13
    assert reweigh("evaluate hmm.json data/zbot/3.gz").error.count("is not a folder")
    assert "restart" in reweigh("explain hmm.json").out
    assert "sequences" in reweigh("explain hmm.json data").error
    assert "cannot be exported" in reweigh("export hmm.json --to c").error


def test_copies_stay_on_one_side_of_the_holdout(reweigh):
    write_classes("data")
    for file in Path("data").iterdir():
        file.write_text(file.read_text() * 7)
    assert reweigh(f"fit data {HMM} --holdout 0.26 --json").json["test"]["rows"] == 11 * 7


def test_a_model_from_python_and_lines_without_tokens(reweigh):
    X = [*sequences("benign", 9, tokens=[1, 2, 3, 4]), *sequences("zbot", 9, tokens=[1, 2, 3, 4])]
    HMMBoostClassifier(n_restarts=4, random_state=0).fit(X, [0] * 9 + [1] * 9).save("hmm.json")
    Path("new.txt").write_text("# two samples\n1 1 1 2 1 1\n\n4 4 3 4 99 4\n\n")
    _, first, blank, last = reweigh("predict hmm.json new.txt --proba").rows
    assert (first[0], blank, last[0]) == ("0", ["", "", ""], "1")
    assert "Passed over 1 comment line" in reweigh("predict hmm.json new.txt").err
    assert len(reweigh("predict hmm.json new.txt --no-comments").rows) == 5
    Path("other.txt").write_text("a b c\n")
    assert "knows none of them" in reweigh("predict hmm.json other.txt").error


def test_bad_folders_are_named_and_no_input_is_overwritten(reweigh):
    write_classes("data")
    assert "is also an input" in reweigh(f"fit data {HMM} -o data/zbot.txt").error
    Path("data/zbot.txt").write_text("")
    assert "no sequences of 'zbot'" in reweigh(f"fit data {HMM}").error
    assert "no messages of 'zbot'" in reweigh("fit data").error
    Path("data/zbot.txt").unlink()
    assert "holds one class" in reweigh(f"fit data {HMM}").error
    Path("data/benign.txt").unlink()
    assert "no files" in reweigh(f"fit data {HMM}").error


def test_sequences_have_costs_and_can_be_compared(reweigh):
    write_classes("train")
    reweigh(f"fit train {HMM} --costs zbot=3 -o hmm.json")
    Path("train/benign.txt").write_text(" ".join(sequences("zbot", 1)[0]))
    scores = reweigh("evaluate hmm.json train --against hmm.json --json").json
    assert (scores["cost"], scores["threshold"]) == (1 / 21, 0.25)
    assert scores["against"]["cost"]["other"] == 1 / 21
