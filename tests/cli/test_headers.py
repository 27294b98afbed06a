"""Columns without a name, and headers of two rows."""

from pathlib import Path

import pytest

from normnet.cli.files import open_sheet
from normnet.cli.options import FileOptions

FIGURES = [f"{k},{120 + k},{80 + k % 7},{k * k % 17}.5" for k in range(30)]
TICKS = [f"{k},{'bus' * (k % 2 == 0)},{'car' * (k % 3 == 0)},{k}.5" for k in range(30)]


def sheet_of(tmp_path, lines, wanted=("y",)):
    path = Path(tmp_path, "t.csv")
    path.write_text("\n".join(lines) + "\n")
    return open_sheet(path, FileOptions(), wanted, lambda _: None)


@pytest.mark.parametrize(
    ("header", "body", "names"),
    [
        (["id,Travel,,y"], TICKS, ["id", "Travel", "Travel (2)", "y"]),
        (["id,Travel,,y", ",bus,car,"], TICKS, ["id", "Travel bus", "Travel car", "y"]),
        (["id,Travel,,y", ",bus,car,Response"], TICKS, ["id", "Travel bus", "Travel car", "y"]),
        (["id,BP,,y", ",sys,dia,"], FIGURES, ["id", "BP sys", "BP dia", "y"]),
        (["id,BP,BP,y", "id,sys,dia,score"], FIGURES, ["id", "BP sys", "BP dia", "y"]),
        (["id,Sales,,y", ",2023,2024,"], FIGURES, ["id", "Sales 2023", "Sales 2024", "y"]),
        (["age,BP,,Outcome", ",sys,dia,y"], FIGURES, ["age", "sys", "dia", "y"]),
        ([",2023,2024,", "id,sales,sales,y"], FIGURES, ["id", "2023 sales", "2024 sales", "y"]),
        (["Before,,After,y", "sys,dia,sys,y"], FIGURES, ["Before sys", "Before dia", "After sys", "y"]),
        (["Report,,,", ",sys,dia,y"], FIGURES, ["sys", "dia", "y"]),
        (["id,sys,y,"], FIGURES, ["id", "sys", "y", "y (2)"]),
        (
            ["id,sys,dia,y,,"],
            [f"{x},,{'see above' * (x[0] == '3')}" for x in FIGURES],
            ["id", "sys", "dia", "y"],
        ),
        ([",x,y"], [f"{'NS'[k % 2]},{k},{k}" for k in range(30)], ["Unnamed: 0", "x", "y"]),
    ],
)
def test_every_column_with_data_gets_a_name_that_predict_finds_too(tmp_path, header, body, names):
    sheet = sheet_of(tmp_path, [*header, *body])
    assert sheet.names == names and len(sheet.whole(names).rows) == 30
    sheet.strays.check()
    for name in names:  # as for a model that uses only this column
        again = sheet_of(tmp_path, [*header, *body], [name])
        assert (
            again.places[again.find(name)] == sheet.places[name]
            and len(again.whole([again.find(name)]).rows) == 30
        )


def test_a_column_without_a_name_may_be_empty_in_new_rows(tmp_path):
    sheet = sheet_of(tmp_path, ["Travel,,", "bus,,car", "bus"], ["Travel (2)", "Travel (3)"])
    cells = sheet.whole([sheet.find("Travel (2)"), sheet.find("Travel (3)")]).arrays
    assert [x.to_pylist() for x in cells.values()] == [["", None], ["car", None]]


def test_a_row_of_questions_above_answers_in_words_is_refused(tmp_path):
    answers = [f"{'yes' if k % 2 else 'no'},{'abc'[k % 3]},{'uv'[k // 15]}" for k in range(30)]
    sheet = sheet_of(tmp_path, ["Q1,Q2,y", "Do you drive?,Which class?,Where?", *answers])
    with pytest.raises(ValueError, match=r"row 2 looks like a second row of the header.*--skip-row 2"):
        sheet.strays.check()
