import gzip
import io
import re
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from reweigh.cli.dataset.targets import MAX_TARGET_CLASSES
from reweigh.cli.dataset.training_set import read_training_set
from reweigh.cli.messages import MAX_COLUMNS, MAX_LINE_BYTES, InputError
from reweigh.cli.options import ColumnChoice
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading import decoding
from reweigh.cli.reading.opening import open_reader

ROWS = "1.5,2,yes\n2.5,3,no\n" * 15


def read(content=None, choice=None, path="table", **options):
    if content is not None:
        Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_training_set(path, ReadOptions(**options), choice or ColumnChoice())


def column(cells, separator="\t", **options):
    rows = "".join(f"{cell}{separator}{'ab'[at % 2]}\n" for at, cell in enumerate(cells))
    return read(f"x{separator}y\n{rows}", **options).X["x"].to_list()


def assert_same(got, expected):
    assert_frame_equal(got.X, expected.X, check_dtypes=False, check_exact=True)
    assert got.y.tolist() == expected.y.tolist()


def european(text):
    return text.replace(",", ";").replace(".", ",")


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "padding": lambda text: text.replace(",", " ,  "),
    "runs of spaces": lambda text: (
        re.sub(r"(\w+ \w+)", r'"\1"', text).replace(",,", ",NA,").replace(",", "   ")
    ),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "padded quotes": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "quotes between spaces": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).replace(",", " ; "),
    "decimal commas": european,
    "thousands points": lambda text: re.sub(r"(\d)(\d{3},)", r"\1.\2", european(text)),
    "thousands commas": lambda text: re.sub(r"(\d+)(\d{3}\.\d+)", r'"\1,\2"', text),
    "question marks": lambda text: text.replace(",,", ",?,"),
    "NA": lambda text: text.replace(",,", ", NA,"),
    "blank rows": lambda text: text.replace("yes\n", "yes\n\n  \n,,,,\n"),
    "comments": lambda text: '# made "today\n' + text.replace("no\n", "no\n# a, b\n"),
    "title": lambda text: "Members, by city\n\n" + text,
    "padded title": lambda text: "Members,,,,\nRows,120,,,\n,,,,\n" + text,
    "last separator": lambda text: text.replace("\n", ",\n"),
    "day first": lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", text),
    "month first": lambda text: re.sub(r"20(\d\d)-(\d\d)-(\d\d)", r"\2/\3/\1", text),
    "separate accents": lambda text: text.replace("ü", "u\u0308"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 701)


@pytest.mark.parametrize("blocks", ["one", "many"])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_saved_another_way_reads_the_same(people, form, blocks, request):
    clean = read(path="people.csv")
    assert clean.X.equals(people.drop("label").cast({"joined": pl.Datetime("us")}))
    if blocks == "many":
        request.getfixturevalue("small_blocks")
    assert_same(read(FORMS[form](people.write_csv())), clean)


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)


def test_parquet_workbooks_and_standard_input_read_the_same(people, monkeypatch):
    clean = read(path="people.csv")
    people.write_parquet("a[1].dat")
    write_book(
        "b.xlsx", notes=[["By me"], ["Today"]], data=[["Title"], people.columns, *people.rows()]
    )
    for path in "a[1].dat", "b.xlsx", "people.csv":
        assert_same(read(path=path), clean)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(path).read_bytes())))
        assert_same(read(path="-"), clean)


def test_two_sheets_of_data_need_a_choice(people):
    rows = [people.columns, *people.rows()]
    write_book("b.xlsx", train=rows, test=rows[:41])
    with pytest.raises(InputError, match="'train', 'test'; choose with --sheet"):
        read(path="b.xlsx")
    assert len(read(path="b.xlsx", sheet="test").y) == 40


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["12,34,567.00", "1,00,00,000", "(1,23,456)", "1,234"], [1234567, 1e7, -123456, 1234]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\xa0234,5", "1'000", "2"], [1234.5, 1000, 2]),
        (["$5", "7 €", "(3)", "4-", "\N{MINUS SIGN}2", "12.5%"], [5, 7, -3, -4, -2, 0.125]),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["1e3", "inf", "nan", "#N/A", "-", "None", "2"], [1000, np.inf, *[None] * 4, 2]),
        ([2**60 + 1, 2**60 + 2, 5], [2**60 + 1, 2**60 + 2, 5]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert column(cells) == numbers


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31T14:30:00", "2024-01-31 14:30:00+01:00", "31 Jan 2024 14:30", "1/31/24 2:30 PM"],
)
def test_times_as_people_write_them(cell):
    moment = datetime(2024, 1, 31, 14, 30)
    assert column([cell] * 2) == [moment] * 2
    assert column([cell, "?", "2024/02/01"]) == [moment, None, datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("cell", "option", "value", "meaning"),
    [
        ("1,234", "decimal", ",", 1.234),
        ("1,234", "decimal", ".", 1234),
        ("1.234", "decimal", ",", 1234),
        ("01/02/2024", "dates", "day-first", datetime(2024, 2, 1)),
        ("01/02/2024", "dates", "month-first", datetime(2024, 1, 2)),
    ],
)
def test_an_ambiguous_cell_names_the_option_that_settles_it(cell, option, value, meaning):
    with pytest.raises(InputError, match=f"line 2, 'x': '{cell}' can be read two .*--{option}"):
        column([cell] * 4, ";", header=True)
    assert column([cell] * 4, ";", header=True, **{option: value}) == [meaning] * 4


@pytest.mark.parametrize(
    ("separator", "early", "late", "number"),
    [
        ("\t", "7", "1,234", None),
        ("\t", "7", "1.234", 1.234),
        ("\t", "7", "1,234.5", 1234.5),
        ("\t", "1.234", "1,5", None),
        ("\t", "7.5", "1,234", 1234),
        ("\t", "7.5", "1,5", None),
        (";", "7", "1.234", None),
        (";", "7", "1,234", None),
        (";", "7", "1,5", 1.5),
        (";", "7,5", "1.234", 1234),
        (";", "7,5", "1.5", None),
    ],
)
def test_a_mark_far_down_is_read_only_as_the_first_rows_warrant(separator, early, late, number):
    cells = [early] * 1500 + [late]
    if number is None:
        with pytest.raises(InputError, match=f"line 1502, 'x': '{late}' .*--decimal"):
            column(cells, separator)
    else:
        assert column(cells, separator)[-1] == number


def test_columns_with_different_marks_are_each_read_by_their_own():
    table = read("a;b;y\n0.5;0,5;no\n1.234;1,234;yes\n2;2;no\n").X
    assert table["a"].to_list() == table["b"].to_list() == [0.5, 1.234, 2]


@pytest.mark.parametrize("before", [0, 1, 50])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1.5,many,no", ", 'b': 'many' is not a number"),
        ("1.5,2", ": 2 cells where the table has 3"),
        ("1.5,2,no,4", ": 4 cells where the table has 3"),
        ('1.5,"2,no', ", 'b': '\"2' is not a number"),
    ],
)
def test_a_bad_row_is_named_by_its_line(before, line, cause, small_blocks):
    top = 'a,b,y\n# note\n\n1,2,"two\nlines"\n' + ROWS * before
    number = top.count("\n") + 1
    with pytest.raises(InputError, match=f"table, line {number}{cause}"):
        read(f"{top}{line}\n{ROWS}")
    assert len(read(skip=[number]).y) == 31 + 30 * before


def test_a_stray_word_can_be_declared_missing_or_a_category():
    text = f"a,b,y\n{ROWS}1,many,no\n"
    assert read(text, missing=["many"]).X["b"].to_list()[-2:] == [3, None]
    assert read(text, ColumnChoice(categorical=["b"])).X["b"].to_list()[-2:] == ["3", "many"]
    assert column([1, -999, "-999.0", 4], missing=["-999"]) == [1, None, None, 4]


def test_levels_that_mix_numbers_and_a_common_word_are_categories():
    assert column(["2", "3", "4", "5more"] * 10)[:4] == ["2", "3", "4", "5more"]


def test_measurements_with_units_do_not_become_categories():
    with pytest.raises(InputError, match="'0 kg' is not a number"):
        column([f"{weight} kg" for weight in range(30)] * 3)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (ROWS, ["column 1", "column 2"], 30),
        ("?,,no\n" + ROWS, ["column 1", "column 2"], 31),
        ("#N/A,1,no\n" + ROWS, ["column 1", "column 2"], 31),
        ("A title\n" + ROWS, ["column 1", "column 2"], 30),
        ("red,big,no\nblue,small,yes\n" * 5, ["column 1", "column 2"], 10),
        ("hue,size,y\n" + "red,big,no\nblue,small,yes\n" * 5, ["hue", "size"], 10),
        ("0,1,2\n" + "0.5,1,0\n0.7,2,1\n" * 5, ["0", "1"], 10),
        ("a,a,y\n" + ROWS, ["a", "a (2)"], 30),
        ("#,*,y\n" + ROWS, ["#", "*"], 30),
        (",a,y\n0,1,no\n1,5,yes\n2,2,no\n", ["a"], 3),
        ('"a" "y"\n"1" 4 no\n"2" 5 yes\n"3" 4 no\n', ["a"], 3),
        (ROWS.replace(",", " ").replace(".", ","), ["column 1", "column 2"], 30),
    ],
)
def test_the_header_is_told_from_data(text, names, rows):
    data = read(text)
    assert (data.X.columns, len(data.y)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("a,b,y\n", "no rows of data"),
        ("x\n1\n2\n", "only one column"),
        ("oops,2,no\n" + ROWS, "line 1: .*--header or --no-header"),
        ("2019,2020,y\n" + ROWS, "line 1: .*--header or --no-header"),
        ("a,b,y\nkg,cm,\n" + ROWS, "line 2: a second header .*--skip 2"),
        ("a,b,y\n-,-,\n" + ROWS, "line 2: .* units"),
        ("a,b\n" + ROWS, "line 1: the header has 2 names but the rows have 3"),
        ("1,2\n" + ROWS, "line 1: 2 cells"),
        ("1,a,\n2,b,\n" * 600 + "3,a,7\n", "line 1201, .*a column that began empty"),
        ("a,y\n" + "".join(f"1,{n % 30} kg\n" for n in range(300)), "'0 kg' is not a number"),
        ("a,y\n1,no\n2,no\n", "is always 'no'"),
        ("a,y\n" + "".join(f"1,id{n}\n" for n in range(50)), "like an id"),
        ("a,y\n" + "".join(f"1,{n + 500}\n" for n in range(50)), "like an id"),
        ("".join(f"1,{n}\n" for n in range(MAX_TARGET_CLASSES + 1)) * 3, "limit of 1,000 classes"),
        ("".join(f'"Hi" no. {n}, you\t{n % 2}\n' for n in range(50)), "'column 1' \\(free text"),
        (("1," * MAX_COLUMNS + "1\n") * 2, "limit of 100,000 columns"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-12], "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"PAR1\x15 and no more", "damaged"),
        (bytes(range(8)) * 100, "not text"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_refusals_name_the_file_and_the_cause(content, message):
    with pytest.raises(InputError, match=f"^table.*{message}"):
        read(content)


def test_an_endless_line_is_refused():
    with pytest.raises(InputError, match="a line is over the limit"):
        read(b"a" * (MAX_LINE_BYTES + 1))


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1252", "£5"),
        ("cp1252", "Größe"),
        ("cp1251", "нет"),
        ("cp932", "いいえ"),
        ("utf-8", "否"),
    ],
)
def test_the_first_accent_may_come_late(encoding, label, small_blocks):
    assert read((ROWS * 50 + f"1,2,{label}\n").encode(encoding)).y[-1] == label


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1255", "ירושלים חיפה"),
        ("cp1256", "القاهرة دبي"),
        ("cp1257", "Rīga Liepāja Jēkabpils"),
        ("cp1257", "Šiauliai Klaipėda Panevėžys"),
        ("cp874", "กรุงเทพ เชียงใหม่"),
        ("cp950", "臺北 高雄 臺中"),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1252", "Málaga Cádiz León"),
    ],
)
def test_a_code_page_is_told_from_a_few_words_among_many_numbers(encoding, cities):
    rows = "".join(f"{'0.25,' * 30}{city}\n" for city in cities.split())
    assert read((rows * 20).encode(encoding)).y.tolist() == cities.split() * 20


def test_a_zero_byte_in_a_cell_is_text():
    assert read("a,b,y\n1,2,n\0o\n" + ROWS).y[0] == "n\0o"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["+1", "-1"], [-1, 1]),
        (["1.0", "1", "0.000e+00"], [0, 1]),
        (["TRUE", "False", "true"], [False, True]),
        (["007", "7"], ["007", "7"]),
        (["None", "Mild"], ["Mild", "None"]),
    ],
)
def test_labels(labels, classes):
    found = np.unique(read("x,y\n" + "".join(f"1,{label}\n" for label in labels)).y).tolist()
    assert list(map(repr, found)) == list(map(repr, classes))


def test_rows_without_a_label_are_left_out_and_counted(capsys):
    assert len(read(f"a,b,y\n{ROWS}1,2,\n1,2,NA\n").y) == 30
    assert "Left out 2 rows with no label, the first at table, line 32" in capsys.readouterr().err
    assert read(not_missing=["NA"]).y[-1] == "NA"


def test_batches_come_before_the_file_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 20_000)
    Path("table").write_bytes(gzip.compress(ROWS.encode() * 5000)[:-12])
    with open_reader("table", ReadOptions()) as table:
        assert 0 < next(table.batches([])).cells.height < 5000
