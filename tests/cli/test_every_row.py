"""Each command reads every row of a table, and the same rows however the file was saved."""

import csv
import gzip
import io
import random
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from reweigh.cli.messages import InputError
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading import decoding
from reweigh.cli.reading.opening import open_reader

QUICK = "--rounds 3 --no-tuning"
TEXTS = ["plain", "# 2 eng", "#tag", 'say "hi"', '"', '12"', "a,b", "a; b", "two\nlines", "---"]
TEXTS += ["a,b\nc,d", "x\n# y\n\nz", "Source: me", "Note: late", "Total loss", "Average", ""]


def read(content, path="table", numbers=(), **options):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    with open_reader(path, ReadOptions(**options)) as table:
        return table.read(numbers)


def generated(seed):
    """Give a table's text, with lines that are not data among its rows, and the rows."""
    draw, text = random.Random(seed), io.StringIO()
    separator, texts = draw.choice(",;\t"), ["plain"] * 9 + draw.sample(TEXTS, 3)
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(header := ["remark", "count", "amount", "label"])
    rows = [
        (draw.choice(texts), draw.choice([0, 0, 1, 7]), draw.randrange(400) / 4, draw.choice("ab"))
        for _ in range(draw.choice([1, 30, 1200]))
    ]
    for row in rows:
        writer.writerow(row)
        if draw.random() < 0.005:
            text.write(draw.choice(["\n", "# a note\n", "-----\n", separator.join(header) + "\n"]))
    if len(rows) > 1 and (label := draw.choice([None, "", "Total"])) is not None:
        writer.writerow([label, sum(row[1] for row in rows), sum(row[2] for row in rows), ""])
    text.write(draw.choice(["", "", "\n", f"({len(rows)} rows)\n", separator * 3 + "\n"]))
    return text.getvalue(), rows


@pytest.mark.parametrize("seed", range(24))
def test_the_rows_do_not_depend_on_how_the_file_is_saved_or_cut(seed, monkeypatch):
    text, rows = generated(seed)
    lines = read(text).lines
    forms = [text, text.replace("\n", "\r\n"), text.replace("\n", "\r"), text[:-1]]
    forms = [form.encode() for form in forms] + [gzip.compress(text.encode())]
    for at, content in enumerate(forms):
        monkeypatch.setattr(decoding, "BLOCK_BYTES", len(text) // (1 + (seed + at) % 5 * 5) + 7)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        batch = read(content, "-" if (seed + at) % 2 else "table", ["count", "amount"][: at % 3])
        remarks, labels = batch.raw("remark").fill_null(""), batch.text("label")
        found = zip(remarks, batch.numbers("count"), batch.numbers("amount"), labels, strict=True)
        assert list(found) == rows
        assert batch.lines.equals(lines, check_names=False)


@pytest.mark.parametrize("end", ["\n", "\r"])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_a_last_row_with_a_zero_and_no_line_end_is_scored(reweigh, end, n_rows):
    rows = [f"{row % 5},{row % 3}.5,{int(row % 5 > 2)}" for row in range(1, 41)]
    Path("old").write_text("\n".join(rows) + "\n")
    Path("new").write_bytes(end.join(rows[-n_rows:]).encode())
    assert reweigh(f"fit old {QUICK} --test new -o m.json --json").json["test"]["rows"] == n_rows
    assert reweigh("evaluate m.json new --json").json["rows"] == n_rows


@pytest.mark.parametrize("header", ["remark,x,y\n", ""])
@pytest.mark.parametrize("remark", ["# 2 eng", "#ff0000", "Source: pilot", "---", "Total"])
@pytest.mark.parametrize("where", ["ends", "all"])
def test_a_valid_row_is_data_whatever_it_starts_with(reweigh, header, remark, where):
    remarks = [remark, *(["bird", "bat"] * 15 if where == "ends" else [remark] * 30), remark]
    rows = "".join(f"{text},{at % 4},{'ab'[at % 4 > 1]}\n" for at, text in enumerate(remarks))
    Path("t.csv").write_text(f"# made today\n{header}{rows}# the end\n")
    assert reweigh(f"fit t.csv {QUICK} -o m.json --json").json["rows"] == 32
    assert reweigh("evaluate m.json t.csv --json").json["rows"] == 32
    assert len(reweigh("predict m.json t.csv").rows[1:]) == 32


@pytest.mark.parametrize("last", ["Note: late,,", "Confidential,,", "---,,", "# 1,,"])
def test_a_last_row_of_one_text_is_data_unless_the_column_holds_numbers(last):
    assert len(read("remark,x,y\n" + "bird,1,2\n" * 5 + last).lines) == 6
    assert len(read("count,x,y\n" + "7,1,2\n" * 5 + last).lines) == 5


def test_each_line_of_one_column_of_words_is_a_row():
    cells = ["red", "", "# 2", "---", "Source: me", "blue"]
    assert read("\n".join(["colour", *cells, "\n"])).cells["colour"].to_list() == cells


def test_an_empty_row_of_a_sheet_keeps_its_place():
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = book.add_worksheet()
        for row in 2, 3, 5:
            sheet.write_row(row, 1, [row, 1.5])
    assert read("", "b.xlsx").lines.to_list() == [3, 4, 5, 6]


def test_a_first_row_with_a_rare_level_is_not_taken_for_a_header(reweigh):
    Path("old").write_text(rows := "red,big,no\nblue,small,yes\n" * 15)
    reweigh(f"fit old {QUICK} -o m.json")
    Path("new").write_text("pink\n" + "red\nblue\n" * 15)
    assert "line 1: this could be column names or data" in reweigh("predict m.json new").error
    Path("new").write_text("pink,big,no\n" + rows)
    assert len(reweigh("predict m.json new --no-header").rows[1:]) == 31


@pytest.mark.parametrize("gap", [1, 40])
@pytest.mark.parametrize("before", [10, 1100])
@pytest.mark.parametrize("layout", ["{label}{mark}{text}", "{text}{mark}{label}"])
@pytest.mark.parametrize("mark", "\t,;")
def test_a_stray_quote_swallows_no_rows(mark, layout, before, gap):
    texts = [f"see you at {row}" for row in range(before + 290)]
    texts[before], texts[before + gap] = '"Hello there', 'a screen of 12"'
    labels = ["label", *["ham", "spam"] * len(texts)]
    rows = zip(labels, ["text", *texts], strict=False)
    text = "\n".join(layout.format(label=label, text=text, mark=mark) for label, text in rows)
    if mark == "\t":
        assert read(text).cells["text"].to_list() == texts
    else:
        with pytest.raises(InputError, match=f"line {before + 2}: a quote opens a cell"):
            read(text)


@pytest.mark.parametrize("message", ["hi\nthere, you", "win\n1,000 pounds", "a\nb,c\nd,e"])
def test_a_quoted_message_may_hold_line_breaks_and_commas(message):
    rows = "label,text\n" + "ham,see you\nspam,prize\n" * 5 + f'ham,"{message}"\n'
    assert read(rows).cells["text"][-1] == message


@pytest.mark.parametrize("block", [100, 10_000])
def test_a_repeated_header_may_have_numbers_for_names(block, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    text = ("shop,2019,2020\n" + "north,1,2\n" * 30) * 2
    assert len(read(text, numbers=["2019", "2020"], header=True).lines) == 60


@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
def test_fit_and_evaluate_leave_out_the_sums_of_a_long_table(reweigh, path):
    x = np.random.default_rng(0).uniform(size=250_000).round(6)
    table = pl.DataFrame({"x": x, "z": x[::-1], "y": 3 * x})
    table = pl.concat([table, table.sum()])
    table.write_csv(path) if path == "t.csv" else table.write_parquet(path, row_group_size=50_000)
    assert reweigh(f"fit {path} {QUICK} -o m.json --json").json["rows"] == 250_000
    scores = reweigh(f"evaluate m.json {path} --json").json
    assert scores["rows"] == 250_000
    assert scores["r2"] > 0.9
    assert len(reweigh(f"predict m.json {path}").rows[1:]) == 250_001


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("block", [40, 10_000])
def test_subtotals_are_left_out_wherever_a_block_ends(size, block, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    amounts = np.random.default_rng(0).integers(10, 99, (4, size))
    groups = (
        "".join(f"2024,{x}\n" for x in group) + f"Subtotal,{group.sum()}\n" for group in amounts
    )
    batch = read(f"year,amount\n{''.join(groups)}Total,{amounts.sum()}\n", header=True)
    assert batch.numbers("amount").to_list() == amounts.ravel().tolist()


def test_a_short_series_does_not_end_in_a_total():
    assert len(read("x,y\n10,20\n20,40\n30,60\n").lines) == 3
