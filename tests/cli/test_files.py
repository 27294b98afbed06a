"""A table saved in any ordinary way reads as the clean one does, or is refused with the cause."""

import csv
import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from normnet.cli.files import ColumnReader, open_sheet
from normnet.cli.options import FileOptions
from normnet.model import Column, Table
from normnet.model.typer.dates import read_date
from normnet.model.typer.spellings import read_number, tidy

CLEAN = "town,when,size,price\nKöln,2024-01-15,1234.5,10.5\nRome,2024-02-03,,2000\nBath,2023-12-31,-3,30\n"
EXPECTED = {
    "town": ["Köln", "Rome", "Bath"],
    "when": [datetime(2024, 1, 15), datetime(2024, 2, 3), datetime(2023, 12, 31)],
    "size": [1234.5, None, -3],
    "price": [10.5, 2000, 30],
}
SEMICOLONS = CLEAN.replace(",", ";")


def plain(columns, sources):
    """Numbers and dates as they were parsed, and labels as the levels that they match, or else as text."""
    table = {}
    for name, column in columns.items():
        cells = Table(sources).raw(list(sources).index(name)).tolist()
        if column.kind == "category":
            codes = column.matcher.codes(cells)
            cells = [
                None if k != k else tidy(x) if k < 0 else column.levels[int(k)]
                for x, k in zip(cells, codes, strict=True)
            ]
        table[name] = [None if x != x else x for x in cells]
    return table


@pytest.fixture
def read(tmp_path):
    def read(content=None, name="table.csv", block_size=1 << 20, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        options, read.notes = FileOptions(**options), []
        sheet = open_sheet(tmp_path / name, options, ["price"], read.notes.append, block_size)
        return plain(*ColumnReader(sheet, options).infer(sheet.whole(sheet.names)))

    return read


@pytest.fixture
def stream(tmp_path):
    """Reads the column x a few rows at a time, as for a model that was trained on `trained`."""

    def stream(content, kind="number", levels=(), trained=(), **options):
        (tmp_path / "new.csv").write_text(content, encoding="utf-8")
        options = FileOptions(**options)
        sheet = open_sheet(tmp_path / "new.csv", options, ["x"], print, block_size=30)
        reader = ColumnReader(sheet, options, as_trained=sheet.separator == ",")
        columns = {"x": Column("x", 0, kind, levels, **dict(trained))}
        return [x for block in sheet.blocks(["x"]) for x in plain(columns, reader.typed(block, columns))["x"]]

    return stream


def with_dates(*dates):
    return (
        CLEAN.replace("2024-01-15", dates[0]).replace("2024-02-03", dates[1]).replace("2023-12-31", dates[2])
    )


SAME = {
    "clean": CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "typographic minus": CLEAN.replace("-3,", "\u22123,"),
    "semicolons": SEMICOLONS,
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("2000", "2.000"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2000", '"2,000"'),
    "accounts": CLEAN.replace("-3,30", "(3),$30").replace("10.5", "$10.50").replace("2000", "$2000"),
    "spaces": CLEAN.replace(",", " , ").replace("Rome , 2024-02-03", 'Rome , "2024-02-03"'),
    "title": "Prices, by town\n\n" + CLEAN,
    "padded title": "price,,,\n,,,\n" + CLEAN,
    "group names": "About,,Figures,\n" + CLEAN,
    "excel separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nRome", "\n,,,\n  \nRome") + "\n,,,\n",
    "totals": CLEAN + "Total,,1231.5,2040.5\n",
    "several totals": CLEAN + "Total,,1231.5,2040.5\nAverage,,615.75,680.2\n",
    "units as signs": CLEAN.replace("\nKöln", "\n,,-,$\nKöln"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "r row names": "".join(f"{f'r{i};' if i else ''}{x}\n" for i, x in enumerate(SEMICOLONS.splitlines())),
    "gap word": CLEAN.replace(",,", ",n/a,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "day first": with_dates("15/01/2024", "03/02/2024", "31/12/2023"),
    "month first": with_dates("1/15/24", "2/3/24 12:00 AM", "12/31/23"),
    "dotted dates": with_dates("15.01.2024", "3.2.2024", "31.12.2023"),
    "month names": with_dates("15 Jan 2024", '"February 3rd, 2024"', "31-Dec-23"),
    "time zones": with_dates("2024-01-15T00:00:00Z", "2024-02-03 01:00+01:00", "2023-12-30T19:00-0500"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_table(read, content):
    assert read(content) == EXPECTED


REFUSED = {
    "stray word": (
        CLEAN.replace("2000", "ask"),
        r"row 3, column 'price': 'ask' is not a number.*--missing ask",
    ),
    "after a title": ("Title\n\n" + CLEAN.replace("2000", "ask"), "row 5, column 'price'"),
    "two marks": (SEMICOLONS.replace("2000", "20,25"), "row 3, column 'price'.*not written like"),
    "two units": (CLEAN.replace("2000", "20%"), "row 3, column 'price'.*not written like"),
    "infinity": (CLEAN.replace("2000", "inf"), "row 3, column 'price'.*infinite"),
    "no such day": (CLEAN.replace("02-03", "02-30"), "row 3, column 'when': '2024-02-30' is not a date"),
    "day or month": (with_dates("01/02/2024", "03/02/2024", "05/05/2023"), "row 2.*--dates dmy"),
    "comma of either kind": ("a\tprice\n1\t1,234\n2\t5,678\n", "row 2.*--decimal"),
    "point of either kind": ("a;price\n1;1.234\n2;5.678\n", "row 2.*--decimal"),
    "points beside hundreds": ("a\tprice\n1\t1.234\n2\t845\n", "row 2.*--decimal"),
    "long row": (CLEAN.replace("-3,", "-3,5,"), "row 4 has 5 cells but the header has 4"),
    "short row": (CLEAN.replace(",-3,30", ""), "row 4 has 2 cells"),
    "stray quote": ('price,a\n1,"5 inch\n2,b\n3,c\n4,d\n', "row 2 opens a quote"),
    "no rows": ("a,price\n", "no rows"),
    "nothing": ("\n\n", "empty"),
    "broken workbook": (b"PK\x03\x04 and no more", "workbook"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_an_unclear_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_the_suggested_options_settle_it(read):
    assert read(CLEAN.replace(",,", ",ask,"), missing=["ask"]) == EXPECTED
    assert read(CLEAN.replace(",,", ",-999.0,"), missing=["-999"]) == EXPECTED
    assert read(CLEAN.replace("\nKöln", "\n,,m2,EUR\nKöln"), skip_rows=[2]) == EXPECTED
    assert read("a;price\n1;1.234\n", decimal=",")["price"] == [1234]
    assert read("a;price\n1;1.234\n", decimal=".")["price"] == [1.234]
    assert read("price,a\n1,01/02/2024\n", dates="mdy")["a"] == [datetime(2024, 1, 2)]
    assert read("price,a\n1,Москва\n".encode("cp1251"), encoding="cp1251")["a"] == ["Москва"]


def test_other_columns_settle_an_unclear_one(read):
    assert read("price;b\n1.234;0,5\n")["price"] == [1234]
    assert read("price;b\n1.234;0.5\n")["price"] == [1.234]
    assert read("price,a,b\n1,01/02/2024,13/02/2024\n")["a"] == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    "labels", [["309_1", "309_2", "310_1"], ["1st", "2nd", "3rd"], ["0", "a", "b"], ["+", "-", "None"]]
)
def test_labels_that_look_a_little_like_numbers_stay_labels(read, labels):
    assert read("a,price\n" + "".join(f"{label},1\n" for label in labels))["a"] == labels


def test_a_late_cell_counts_as_much_as_an_early_one(read):
    content = "a,price\n" + "".join(f"{i},1\n" for i in range(5000))
    assert read(content + "2.6,1\n", block_size=999)["a"][-1] == 2.6
    with pytest.raises(ValueError, match="row 5002, column 'a'"):
        read(content + "many,1\n", block_size=999)


def test_repeated_names_keep_both_columns(read):
    assert read("a,a,price\n1,2,3\n") == {"a": [1], "a (column 2)": [2], "price": [3]}
    assert "repeated" in read.notes[0]


def test_compressed_text(read):
    assert read(gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED


def test_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Prices"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        sheet.append([None, *row])
    book.create_sheet("Mixed").append(["price", "text"])
    book["Mixed"].append([1.234, "2,5"])
    book.save(tmp_path / "table.xlsx")
    assert read(name="table.xlsx") == EXPECTED
    assert read(name="table.xlsx", sheet="Mixed") == {"price": [1.234], "text": [2.5]}
    with pytest.raises(ValueError, match="did you mean 'Data'"):
        read(name="table.xlsx", sheet="data")


def test_parquet_keeps_its_types(read, tmp_path):
    columns = {
        "town": pa.array(EXPECTED["town"], pa.large_string()),
        "when": [moment.date() for moment in EXPECTED["when"]],
        "size": EXPECTED["size"],
        "price": [Decimal("10.5"), Decimal(2000), Decimal(30)],
        "code": pa.array(["1", None, "2"]).dictionary_encode(),
        "sold": [True, None, False],
        "zoned": [datetime(2024, 1, 1, tzinfo=UTC), None, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "table.parquet", row_group_size=2)
    more = {"code": ["1", None, "2"], "sold": [1, None, 0], "zoned": [datetime(2024, 1, 1), None, None]}
    assert read(name="table.parquet", block_size=1) == EXPECTED | more
    pq.write_table(pa.table({"price": [[1, 2]]}), tmp_path / "lists.parquet")
    with pytest.raises(ValueError, match="column 'price' holds list"):
        read(name="lists.parquet")


def test_a_new_file_may_be_spelt_unlike_the_training_file(stream):
    trained = {"convention": "."}
    assert stream("x;y\n1,5;1\n1.234;1\n", trained=trained) == [1.5, 1234]
    assert stream('x,y\n"1,234",1\n', trained=trained) == [1234]
    assert stream("x,y\n01/02/2024,1\n", "date", trained={"convention": "dmy"}) == [datetime(2024, 2, 1)]
    assert stream("x,y\n01/13/2024,1\n", "date", trained={"convention": "dmy"}) == [datetime(2024, 1, 13)]
    with pytest.raises(ValueError, match="--decimal"):
        stream("x;y\n1.234;1\n", trained=trained)


def test_a_streamed_column_cannot_change_its_spelling_midway(stream):
    content = "x,y\n" + "01/02/2024,1\n" * 9 + "01/13/2024,1\n"
    with pytest.raises(ValueError, match=r"row 11.*not written like"):
        stream(content, "date", trained={"convention": "dmy"})


def test_a_new_file_must_keep_the_units(stream):
    assert stream("x,y\n5,1\n", trained={"unit": "kg"}) == [5]
    for cell, unit in [("5 lb", "kg"), ("5", "%"), ("5%", "")]:
        with pytest.raises(ValueError, match="but the model learnt"):
            stream(f"x,y\n{cell},1\n", trained={"unit": unit})


def test_with_one_column_an_empty_row_is_a_gap(stream):
    assert stream('x\n""\n1.5\n\n' + "2\n" * 30 + "\n3\n\n") == [None, 1.5, None, *[2] * 30, None, 3]


def test_categories_match_the_models_levels(stream):
    content = "x,y\nTRUE,1\n2.0,1\nNA,1\nnull,1\nnew,1\npad,1\n"
    assert stream(content, "category", ("True", "2", "NA", " pad")) == [
        "True",
        "2",
        "NA",
        None,
        "new",
        " pad",
    ]


@given(st.integers(-(10**12), 10**12), st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'")]))
def test_any_grouped_number_reads_back(cents, marks):
    text = f"{Decimal(cents) / 100:,.2f}".translate(str.maketrans(".,", "".join(marks)))
    assert read_number(text, marks[0]) == (cents / 100, "")


@given(
    st.datetimes(datetime(1930, 1, 1), datetime(2029, 12, 31)),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%m-%d-%y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S", "%Y/%m/%d %X"]),
)
def test_any_moment_reads_back(moment, form):
    seconds, _ = read_date(moment.strftime(form), "mdy" if form.startswith("%m") else "dmy")
    assert (
        seconds
        == (
            moment.replace(microsecond=0) - datetime.combine(date(1970, 1, 1), datetime.min.time())
        ).total_seconds()
    )


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab,;" \n', max_size=5), min_size=1, max_size=12), st.integers(1, 60))
def test_quoted_text_survives_any_block_boundary(read, texts, block_size):
    labels, file = [f"a{text}b" for text in texts], io.StringIO()
    csv.writer(file).writerows(
        [("a", "b", "c", "d", "price"), *((x, 0, 0, 0, i) for i, x in enumerate(labels))]
    )
    table = read(file.getvalue(), block_size=block_size, separator=",")
    assert table["a"] == labels
    assert table["price"] == np.arange(len(labels)).tolist()


def test_letters_may_first_come_after_the_sample_that_tells_the_encoding(read, monkeypatch):
    monkeypatch.setattr("normnet.cli.files.rows._SAMPLE_BYTES", 8)
    assert read("a,b\n1,2\nKöln,3\nRome,4\n", separator=",")["a"] == ["1", "Köln", "Rome"]
    assert read.notes == []


def test_columns_aligned_with_spaces(read):
    assert read("  a  price\n  1     10\n 22      5\n", separator=" ") == {"a": [1, 22], "price": [10, 5]}


def test_a_first_row_of_signs_is_data_among_others_like_it(read):
    assert read("a,price\n+,-\n-,+\n")["a"] == ["+", "-"]


def test_only_rows_at_the_end_are_totals(read):
    assert read("a,price\nGood,1\nAverage,2\nPoor,3\nTotal,6\nSource: us,\n")["price"] == [1, 2, 3]


def test_a_month_is_a_date(read):
    assert read("a,price\n02/2024,1\n11/2023,1\n")["a"] == [datetime(2024, 2, 1), datetime(2023, 11, 1)]


def test_a_label_that_is_read_as_a_gap_is_named(read):
    assert read("a,price\nEU,1\nNA,2\nUK,3\n")["a"] == ["EU", None, "UK"]
    assert read.notes == ["Read as gaps: 'NA'."]


def test_letter_case_counts_where_the_models_levels_differ_by_it(stream):
    assert stream("x,y\naa,1\nAa,1\n", "category", ("AA", "Aa")) == ["aa", "Aa"]
