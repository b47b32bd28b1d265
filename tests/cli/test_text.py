"""Free text: in a column, in folders of messages, and in mail."""

import html
import json
import mailbox
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from reweigh import load
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader

QUICK = "--rounds 10 --no-tuning --algorithm gentle"
WORDS = ["we", "you", "go", "see", "the", "sum", "bus", "home", "now", "soon", "and", "total"]


def messages(count=120, seed=0):
    """Only the word "prize" tells spam from ham."""
    random, labels = np.random.default_rng(seed), ["ham", "spam"] * (count // 2)
    start = {"ham": "Lunch", "spam": "Prize"}
    return [(y, f"{start[y]}, {' '.join(random.choice(WORDS, 6))}") for y in labels]


def write_folder(name, rows, form=lambda text: f"Hello\n{text}\n"):
    for at, (label, text) in enumerate(rows):
        Path(name, label).mkdir(parents=True, exist_ok=True)
        Path(name, label, f"{at:03}.txt").write_text(form(text), "utf-8")


def texts(folder):
    with open_reader(folder, ReadOptions()) as table:
        return [" ".join(text.split()) for text in table.read().cells["text"]]


@pytest.fixture
def table():
    rows = pl.DataFrame(messages(), ["label", "message"], orient="row")
    rows.write_csv("rows.csv")
    return rows


def test_text_is_recognised_beside_other_columns_and_ids_are_left_out(reweigh, table):
    ids = pl.Series([f"m{row}" for row in range(120)])
    table.with_columns(id=ids, hour=pl.int_range(120) % 7).write_csv("rows.csv")
    result = reweigh("fit rows.csv --target label --rounds 5 --json -o m.json --report r.html")
    assert (result.json["features"], result.json["test"]["accuracy"]) == (["message", "hour"], 1)
    assert "Text: 'message'" in result.err
    assert "Left out 'id' (ids)" in result.err
    assert "Warning" not in result.err
    assert reweigh("evaluate m.json rows.csv --json").json["accuracy"] == 1
    assert "message" in html.unescape(Path("r.html").read_text("utf-8"))


def test_the_options_overrule_what_a_column_looks_like(reweigh, table):
    reweigh(f"fit rows.csv --target label --categorical message {QUICK} -o m.json")
    assert load("m.json").schema_.column(0).kind == "category"
    table.with_columns(pl.col("message").str.replace_all(r"\W", "")).write_csv("rows.csv")
    assert "--text reads" in reweigh("fit rows.csv --target label").error
    result = reweigh(f"fit rows.csv --target label --text message {QUICK} --json")
    assert result.json["test"]["accuracy"] == 1
    assert "cannot be --text" in reweigh("fit rows.csv --text message").error


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.txt", 'Prize, see you\n#bus lunch; "now\nPRIZE for 1,000\n'),
        ("new.tsv", "ham\tPrize, see you\nham\tlunch\nspam\tprize\n"),
        ("new", 'ham,"Prize, see you"\nham,lunch\nspam,prize\n'),
        ("new.csv", 'message\n"Prize,\nsee you"\n#bus lunch\nprize\n'),
    ],
)
def test_new_messages_are_lines_or_a_table(reweigh, table, header, name, content):
    if not header:
        table.write_csv("rows.csv", include_header=False, separator="\t")
        content = content.replace("message", "column 2")
    reweigh(f"fit rows.csv --target 1 {QUICK} -o m.json")
    Path(name).write_text(content)
    assert reweigh(f"predict m.json {name}").rows == [["prediction"], ["spam"], ["ham"], ["spam"]]


def test_a_folder_for_each_class(reweigh, table):
    write_folder("train", messages() * 2)
    write_folder("test", messages(10, seed=1))
    fitted = reweigh(f"fit train {QUICK} -o m.json --report r.html --json")
    assert "train: 240 messages" in fitted.err
    assert (fitted.json["test"]["rows"], fitted.json["test"]["accuracy"]) == (60, 1)
    assert reweigh(f"fit train --test test {QUICK} --json").json["test"]["rows"] == 10
    assert "also an input" in reweigh("predict m.json test -o test/ham/000.txt").error
    assert reweigh("predict m.json test/spam/001.txt").rows == [["prediction"], ["spam"]]
    reweigh(f"fit rows.csv --target label {QUICK} -o table.json")
    for model in "m.json", "table.json":
        assert reweigh(f"evaluate {model} test --json").json["confusion"] == [[5, 0], [0, 5]]
        rows = reweigh(f"predict {model} test/spam").rows
        assert rows[:2] == [["file", "line", "prediction"], ["001.txt", "1", "spam"]]
        assert len(rows) == 6


def test_a_model_of_other_columns_refuses_a_folder(reweigh, people):
    write_folder("test", messages(2))
    reweigh(f"fit people.csv {QUICK} -o m.json")
    assert "only a model of one text column" in reweigh("predict m.json test").error


@pytest.mark.parametrize("separator", [" ", ","])
def test_sequences_are_text_and_have_the_holdout_of_hmms(reweigh, separator):
    random = np.random.default_rng(0)
    Path("train").mkdir()
    for label, pair in ("a", ["xor", "nop"]), ("b", ["nop", "xor"]):
        lines = [[*random.choice(["mov", "add", "jmp"], 4), *pair, "ret"] for _ in range(60)]
        Path(f"train/{label}.txt").write_text("\n".join(map(separator.join, lines)))
    stumps = reweigh(f"fit train {QUICK} --json -o m.json").json
    hmms = reweigh("fit train --learner hmm --restarts 2 --json").json
    assert (stumps["rows"], stumps["test"]["accuracy"]) == (120, 1)
    assert (
        np.sum(stumps["test"]["confusion"], 1).tolist()
        == np.sum(hmms["test"]["confusion"], 1).tolist()
    )
    assert reweigh("predict m.json train/b.txt").rows[1:] == [["b"]] * 60
    assert json.loads(Path("m.json").read_text())["notes"]["table"]["whole_files"] is False


def test_mail_is_read_as_its_subject_and_body():
    plain, rich = EmailMessage(), EmailMessage()
    for mail in plain, rich:
        mail["From"], mail["Subject"] = "a@example.com", "Grüße"
    plain.set_content("Привет всем", charset="koi8-r", cte="base64")
    plain.add_attachment("not this", filename="notes.txt")
    rich.set_content("<style>p {}</style><p>Fish &amp; <b>chips</b>", subtype="html")
    odd = (
        b"From: a\nSubject: caf\xc3\xa9 cr\xc3\xa8me\nContent-Type: text/plain; charset=none\n\nhi"
    )
    letter = "Subject: no mail\nCafé crème".encode("utf-16")
    for name, raw in {"a/1": bytes(plain), "a/2": bytes(rich), "b/3": odd, "b/4": letter}.items():
        Path("mail", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mail", name).write_bytes(raw)
    expected = ["Grüße Привет всем", "Grüße Fish & chips"]
    assert texts("mail") == [*expected, "café crème hi", "Subject: no mail Café crème"]
    Path("boxes").mkdir()
    box = mailbox.mbox("boxes/spam.mbox")
    for mail in plain, rich:
        box.add(mail)
    box.close()
    assert texts("boxes") == expected
