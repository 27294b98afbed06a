from datetime import date

import openpyxl
import pytest

from normnet.cli.files.writers import write_table


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "https://a.example", "<r><t>x</t></r>", "-1", "#N/A"]
    numbers, days = [0.25, -1, None, float("nan"), float("inf"), 0, 1e300], [date(2024, 1, 31)] * 7
    write_table({"=id": texts, "x": numbers, "big": [2**60] * 7, "day": days}, tmp_path / "t.xlsx")
    ids, x, big, day = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in ids] == [(text, "s") for text in ["=id", *texts]]
    assert [cell.value for cell in x] == ["x", 0.25, -1, None, None, "inf", 0, 1e300]
    assert (big[1].value, day[1].value.date()) == (str(2**60), days[0])


def test_text_too_long_for_a_cell_is_refused_and_not_cut(tmp_path):
    with pytest.raises(ValueError, match="row 3 of the results does not fit"):
        write_table({"note": ["short", "x" * 40_000]}, tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())
