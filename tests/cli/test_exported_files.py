"""Files as spreadsheets and databases export them, and as we write them back."""

import errno
import os
import subprocess
import sys
import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from reweigh import AdaBoostClassifier, load
from reweigh.cli.dataset.training_set import read_training_set
from reweigh.cli.messages import InputError
from reweigh.cli.options import ColumnChoice
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader

QUICK = "--rounds 30 --no-tuning"


def read(path, **options):
    return read_training_set(path, ReadOptions(**options), ColumnChoice())


def column(cells, **options):
    rows = "".join(f"{cell}\t{'ab'[at % 2]}\n" for at, cell in enumerate(cells))
    Path("t.tsv").write_text(f"x\ty\n{rows}", "utf-8")
    return read("t.tsv", **options).X["x"].to_list()


def sales(n_rows=80):
    random = np.random.default_rng(0)
    units = random.integers(5, 80, n_rows)
    regions = np.repeat(["North", "South", "East", "West"], n_rows // 4)
    revenue = (10 * units + random.normal(0, 9, n_rows)).round(2)
    return pl.DataFrame({"region": regions, "units": units, "revenue": revenue})


def lines(table):
    return table.write_csv(include_header=False)


def total(table, label):
    return f"{label},{table['units'].sum()},{table['revenue'].sum():.0f}\n"


def subtotals(table):
    parts = table.partition_by("region")
    return "".join(lines(part) + total(part, part["region"][0] + " Total") for part in parts)


HEADER = "region,units,revenue\n"
NOT_DATA = {
    "total": lambda t: lines(t) + total(t, "Total"),
    "total without a word": lambda t: lines(t) + total(t, ""),
    "total in another language": lambda t: lines(t) + total(t, "Yhteensä"),
    "subtotals": lambda t: subtotals(t) + total(t, "Grand Total"),
    "padded footnotes": lambda t: lines(t) + ",,\nSource: ledger,,\nConfidential,,\n",
    "padded footnote": lambda t: lines(t) + "Source: ledger,,\n",
    "word for a number": lambda t: lines(t) + f",Total,{t['revenue'].sum()}\n",
    "header again": lambda t: lines(t[:30]) + HEADER + lines(t[30:]),
    "footnotes": lambda t: lines(t) + "\nSource: ledger, 2024\n(80 rows)\n",
    "a sentence": lambda t: lines(t) + "Figures are provisional, subject to audit\n",
    "footnote as wide as the table": lambda t: lines(t) + "Source: ONS, Table 3, 2024\n",
    "ruled": lambda t: lines(t[:30]) + "------,-----,-------\n" + lines(t[30:]),
}


@pytest.mark.parametrize("n_rows", [80, 1600])
@pytest.mark.parametrize("form", NOT_DATA)
def test_rows_that_are_not_data_are_left_out_and_named(form, n_rows, capsys):
    table = sales(n_rows)
    Path("t.csv").write_text(HEADER + NOT_DATA[form](table), "utf-8")
    data = read("t.csv")
    assert data.X.with_columns(revenue=data.y).rows() == table.rows()
    notes = capsys.readouterr().err
    assert ("with no" if "padded" in form else "of totals") in notes or "passed over" in notes


@pytest.mark.parametrize("row", ["Total 2024,9999,99999", "Average,42.5,425"])
@pytest.mark.parametrize("line", [2, 82])
def test_a_labelled_row_that_does_not_add_up_is_data_and_named(row, line, capsys):
    rows = (HEADER + lines(sales())).splitlines()
    Path("t.csv").write_text("\n".join([*rows[: line - 1], row, *rows[line - 1 :]]))
    assert len(read("t.csv").y) == 81
    assert f"line {line}: read '{row.split(',')[0]}' as data" in capsys.readouterr().err
    assert len(read("t.csv", skip=[line]).y) == 80


def averaged(table, label):
    return f"{label},{table['units'].mean():.0f},{table['revenue'].sum():.2f}\n"


@pytest.mark.parametrize("label", ["All regions", "", "Total sales"])
@pytest.mark.parametrize("layout", ["last", "subtotals", "among names", "more means"])
def test_a_total_may_average_some_columns(label, layout):
    table, parts = sales(), sales().partition_by("region")
    shops = table.with_columns(region=pl.format("shop {}", pl.int_range(80)))
    rows = {
        "subtotals": "".join(lines(part) + averaged(part, f"Total {label}") for part in parts),
        "among names": lines(shops) + averaged(table, label),
    }.get(layout, lines(table) + averaged(table, label))
    cells = [line.split(",") for line in (HEADER + rows).splitlines()]
    copies = 3 if layout == "more means" else 1
    Path("t.csv").write_text("".join(f"{a},{f'{b},' * copies}{c}\n" for a, b, c in cells))
    assert read("t.csv").y.tolist() == table["revenue"].to_list()


@pytest.mark.parametrize("label", ["Max Mara", "Below average", "Total Wine"])
def test_a_last_row_with_such_a_word_and_ordinary_numbers_is_data(label):
    Path("t.csv").write_text(f"{HEADER}{lines(sales())}{label},40,455.5\n")
    assert len(read("t.csv").y) == 81


def test_rows_that_all_start_like_a_footnote_are_data():
    Path("t.csv").write_text("kind,x,y\n" + "Note: paid,1,a\nNote: late,2,b\n" * 5)
    assert len(read("t.csv").y) == 10


def test_a_header_that_is_merged_down_is_one_row():
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = book.add_worksheet()
        for at, each in enumerate(sales()):
            sheet.merge_range(0, at, 1, at, each.name)
            sheet.write_column(2, at, each)
    assert read("b.xlsx").X.equals(sales().drop("revenue"))


@pytest.mark.parametrize("header", ["Date\n", ""])
@pytest.mark.parametrize("form", ["2024-04-{:02} 01:00:00", "{} Apr 2024", "202404{:02}"])
def test_one_column_of_dates_is_predicted(reweigh, header, form):
    days = [form.format(day) for day in range(1, 31)]
    pl.DataFrame({"date": days, "y": ["early"] * 15 + ["late"] * 15}).write_csv("t.csv")
    assert "Dates: 'date'" in reweigh(f"fit t.csv {QUICK} --holdout 0 -o m.json").err
    Path("new.csv").write_text(f"{header}{days[5]}\n{days[25]}\n")
    assert reweigh("predict m.json new.csv").rows[1:] == [["early"], ["late"]]


def test_eight_digits_are_dates_only_if_all_of_them_are():
    assert column([20240131, "NA", 20240229]) == [
        datetime(2024, 1, 31),
        None,
        datetime(2024, 2, 29),
    ]
    assert column([20240131, 20240231]) == [20240131, 20240231]


def test_an_unknown_zone_is_refused():
    with pytest.raises(InputError, match="is not a date"):
        column(["2024-09-22 14:30 Europe/Atlantis"] * 2)


def test_a_row_of_totals_teaches_and_scores_nothing(reweigh):
    Path("t.csv").write_text(HEADER + NOT_DATA["total"](sales()))
    fitted = reweigh("fit t.csv --rounds 50 -o m.json")
    assert "Left out 1 row of totals, at t.csv, line 82" in fitted.err
    Path("new.csv").write_text("region,units\nCentral,43\n")
    assert float(reweigh("predict m.json new.csv").rows[1][0]) == pytest.approx(434, rel=0.1)
    assert reweigh("evaluate m.json t.csv --json").json["rows"] == 80
    assert reweigh("evaluate m.json t.csv --json --keep-totals").json["rows"] == 81


@pytest.mark.parametrize("word", ["Total", "Average", "Total loss"])
@pytest.mark.parametrize("region", ["North", "West"])
def test_a_category_with_such_a_name_is_data(word, region):
    sales().with_columns(pl.col("region").replace(region, word)).write_csv("t.csv")
    assert len(read("t.csv").y) == 80


@pytest.mark.parametrize("mean", [0.1, 1])
@pytest.mark.parametrize("width", [1, 2, 4])
def test_small_counts_that_add_up_by_chance_are_data(mean, width):
    for seed in range(5):
        counts = np.random.default_rng(seed).poisson(mean, (40, width)) + np.eye(40, width, -9, int)
        pl.DataFrame(counts).with_columns(y=pl.Series(["a", "b"] * 20)).write_csv("t.csv")
        assert len(read("t.csv").y) == 40


def test_a_row_like_a_padded_footnote_is_data_where_more_rows_follow():
    Path("t.csv").write_text("y,a,b\n" + "yes,1,2\nno: never,,\n" * 5 + "yes,3,4\n")
    data = read_training_set("t.csv", ReadOptions(), ColumnChoice(target="y"))
    assert data.lines.tolist() == list(range(2, 13))


def test_a_footnote_among_the_rows_is_refused():
    Path("t.csv").write_text(f"{HEADER}{lines(sales())}East\n{lines(sales())}")
    with pytest.raises(InputError, match="line 82: 1 cell"):
        read("t.csv")


@pytest.mark.parametrize("margin", [0, 2])
def test_each_row_has_the_value_that_is_merged_down_to_it(margin):
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(margin, margin, margin, margin + 2, "A title across the table")
        sheet.write_row(margin + 1, margin, ["team", "x", "y"])
        for row in range(60):
            top = margin + 2 + row
            if row % 15 == 0 and row < 45:
                sheet.merge_range(top, margin, top + 14, margin, f"team {row // 15}")
            sheet.write_row(top, margin + 1, [row % 7, "ab"[row // 15 % 2]])
    teams = [f"team {row // 15}" for row in range(45)]
    assert read("b.xlsx").X["team"].to_list() == teams + [None] * 15


@pytest.mark.parametrize("result", [0, ""])  # as XlsxWriter and openpyxl leave them
def test_formulas_that_were_never_calculated_are_named(reweigh, result):
    with xlsxwriter.Workbook("b.xlsx") as book:
        book.add_worksheet("notes").write_formula("C9", "=1+1", value=result)
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 1, ["x", "twice", "thrice", "y"])
        for row in range(1, 31):
            sheet.write_row(row, 1, [row % 7, None, None, "ab"[row % 7 > 3]])
            sheet.write_formula(row, 2, f"=B{row + 1}*2", value=result)
            sheet.write_formula(row, 3, f"=B{row + 1}*3", value=row % 7 * 3)
    assert "formulas in 'twice' were never calculated" in reweigh(f"fit b.xlsx {QUICK}").error
    assert reweigh(f"fit b.xlsx {QUICK} --drop twice --json").json["features"] == ["x", "thrice"]


def test_guarded_cells_are_numbers_or_with_their_zeros_codes():
    assert column(['="00123"', '="04500"', '="12000"'] * 2)[:3] == ["00123", "04500", "12000"]
    assert column(['="12.5"', '="0.5"', "7"]) == [12.5, 0.5, 7]


def test_merged_cells_that_cannot_be_read_are_named(capsys):
    def row(*cells, span=1):
        cell = '<table:table-cell office:value-type="string" table:number-rows-spanned="{}">'
        filled = (
            f"{cell.format(span)}<text:p>{text}</text:p></table:table-cell>" for text in cells
        )
        return f"<table:table-row>{''.join(filled)}</table:table-row>"

    rows = row("team", "y") + (row("red", "a") + row("blue", "b")) * 3 + row("red", "a", span=2)
    with zipfile.ZipFile("b.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert len(read("b.ods").y) == 7
    assert "merged cells fill only their first row" in capsys.readouterr().err


def test_a_sheet_with_a_far_cell_is_refused_before_it_is_loaded(monkeypatch):
    with xlsxwriter.Workbook("b.xlsx") as book:
        book.add_worksheet().write_row(0, 0, ["x", "y"])
        other = book.add_worksheet()
        other.write("A1", 1)
        other.write("XFD6000", 1)
    monkeypatch.setattr("reweigh.cli.reading.workbook.CalamineWorkbook", None)
    with pytest.raises(InputError, match=r"b.xlsx: .* reaches to XFD6000"):
        read("b.xlsx")


@pytest.mark.parametrize("typed", [2139, '="02139"', "2139.00"])
def test_a_code_matches_when_a_spreadsheet_has_made_it_a_number(reweigh, typed):
    Path("t.csv").write_text("zip,y\n" + "02139,near\n10001,far\n94105,far\n" * 10)
    reweigh(f"fit t.csv --categorical zip {QUICK} -o m.json")
    with xlsxwriter.Workbook("new.xlsx", {"strings_to_formulas": False}) as book:
        zeros = book.add_format({"num_format": "00000"})
        book.add_worksheet().write_column(0, 0, ["zip", typed, 10001], zeros)
    assert reweigh("predict m.json new.xlsx").rows[1:] == [["near"], ["far"]]


@pytest.mark.parametrize(
    "cell",
    [
        "22 Sept 2024 14:30",
        "22nd September 2024, 2:30 pm",
        "Sunday, September 22, 2024 2:30:00 PM",
        "Sept. 22, 2024 14:30",
        "Sep 22 2024  2:30PM",
        "Sun, 22 Sep 2024 14:30:00 GMT",
        "22-SEP-24 02.30.00.000000 PM",
        "22SEP2024:14:30:00",
        "22.09.2024 14:30",
        "2024-09-22 14:30:00,000",
        "Sep 22 2024  2:30:00:000PM",
        "2024/9/22 14:30",
        "2024年9月22日 14:30",
        "2024-09-22-14.30.00.000000",
        "Sun Sep 22 14:30:00 UTC 2024",
        "2024-Sep-22 14:30",
        "22. 9. 2024 14:30",
        "Sep 22, 2024 at 2:30 p.m.",
    ],
)
def test_dates_as_programs_export_them(cell):
    moment = datetime(2024, 9, 22, 14, 30)
    assert column([cell, cell]) == [moment, moment]
    assert column([cell, "Feb 2024"]) == [moment, datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("cell", "ahead"),
    [
        ("2024-09-22 14:30:00 UTC", 0),
        ("20240922T143000Z", 0),
        ("2024-09-22 14:30:00+02", 2),
        ("2024-09-22 14:30:00.0000000 +02:00", 2),
        ("2024-09-22T14:30-0500", -5),
        ("22 Sep 2024 2:30 p.m. GMT+5:30", 5.5),
        ("2024-09-22 14:30:00 CEST", 2),
        ("2024-09-22 14:30:00 EST", -5),
        ("2024-09-22 14:30:00.000 Europe/Berlin", 2),
    ],
)
def test_a_time_with_a_zone_has_a_local_time_and_an_instant(cell, ahead):
    moment, other = datetime(2024, 9, 22, 14, 30), datetime(2024, 2, 1)
    assert column([cell, "2024-02-01 00:00"]) == [moment, other]
    with open_reader("t.tsv", ReadOptions()) as table:
        (batch,) = table.batches(set())
    instants = batch.dates("x", None).dt.replace_time_zone(None).to_list()
    assert instants == [moment - timedelta(hours=ahead), other]


@pytest.mark.parametrize("cell", ["2024-09", "09/2024", "Sep-24"])
def test_months_are_dates(cell):
    assert column([cell, "0000-00-00"]) == [datetime(2024, 9, 1), None]


def test_quarters_are_dates():
    assert column(["1990Q1", "1990-Q2", "Q4 1990"]) == [datetime(1990, m, 1) for m in (1, 4, 10)]


def test_seasons_are_not():
    assert column(seasons := ["2010-11", "2011-12", "2012-13"]) == seasons


def test_a_guessed_century_is_named_and_remembered(reweigh, capsys):
    born = ["5/20/50", "5/20/85", "5/20/01", "5/20/35"]
    assert [day.year for day in column(born * 5)[:4]] == [1950, 1985, 2001, 2035]
    assert "two-digit years of 'x' as 1940 to 2039" in capsys.readouterr().err
    assert column(born * 5, first_year=1925)[3].year == 1935
    reweigh(f"fit t.tsv --first-year 1925 {QUICK} -o m.json")
    assert "as 1925 to 2024" in reweigh("predict m.json t.tsv").err
    model = load("m.json")
    del model.notes_["table"]["first_year"]
    model.save("older.json")
    assert "as 1969 to 2068" in reweigh("predict older.json t.tsv").err


def test_times_and_durations_are_seconds(capsys):
    cells = ["10:30", "2:30:15.5 PM", "12:05 am", "26:00:00", "-0:30", "-1 days +23:00:00", "7"]
    assert column(cells) == [37800, 52215.5, 300, 93600, -1800, -3600, 7]
    assert column(["02:30.5", "1.02:00:00"]) == [150.5, 93600]
    cells = ["10:00:00+02", "+03 10:00:00.000000", "-01 01:00:00.000000"]
    assert column(cells) == [36000, 295200, -90000]
    assert "read as seconds: 'x'" in capsys.readouterr().err
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["at", "took", "y"])
        for row in range(1, 41):
            sheet.write(row, 0, time(9, row), book.add_format({"num_format": "h:mm"}))
            sheet.write(row, 1, timedelta(hours=row), book.add_format({"num_format": "[h]:mm"}))
            sheet.write(row, 2, "ab"[row % 2])
    assert read("b.xlsx").X.rows() == [(32400 + 60 * row, 3600 * row) for row in range(1, 41)]


def test_long_labels_stay_apart_in_a_workbook(reweigh):
    labels = [2**53, 2**53 + 1, 5]
    AdaBoostClassifier(max_depth=2).fit([[0], [1], [2]], labels).save("m.json")
    Path("new.csv").write_text("0\n1\n2\n")
    reweigh("predict m.json new.csv -o p.xlsx")
    with CalamineWorkbook.from_path("p.xlsx") as book:
        cells = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells[1:] == [[str(2**53)], [str(2**53 + 1)], [5]]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("predict m.json people.csv -o", "p.xlsx"),
        ("predict m.json people.csv -o", "p.csv"),
        ("export m.json --to c -o", "m.c"),
        (f"fit people.csv {QUICK} -o", "full.json"),
    ],
)
def test_a_full_disk_is_one_line_that_names_the_file(reweigh, people, words, name):
    reweigh(f"fit people.csv {QUICK} -o m.json")
    os.symlink("/dev/full", name)
    assert reweigh(f"{words} {name}").error == f"Error: {name}: No space left on device"


def test_a_full_disk_under_a_workbooks_drafts(reweigh, people, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    reweigh(f"fit people.csv {QUICK} -o m.json")
    monkeypatch.setattr("xlsxwriter.packager.Packager._write_workbook_file", fail)
    assert "p.xlsx: No space left" in reweigh("predict m.json people.csv -o p.xlsx").error
    assert not Path("p.xlsx").exists()


@pytest.mark.parametrize(("platform", "status"), [("win32", 141), ("linux", 1)])
def test_a_closed_pipe_on_windows_ends_quietly(platform, status):
    code = f"""
import errno, sys, reweigh.cli as cli
def closed(_):
    sys.platform = {platform!r}
    raise OSError(errno.EINVAL, "Invalid argument")
cli._run = closed
sys.exit(cli.main([]))"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (ended.returncode, bool(ended.stderr)) == (status, status == 1)
