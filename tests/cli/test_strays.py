"""Notes, stray rows and codes for gaps are never taken for data in silence."""

import io
import re
import shlex
import uuid
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import normnet
from normnet.cli import scoring
from normnet.cli.dataset import load
from normnet.cli.options import FileOptions, Roles
from normnet.cli.suspects import missing_codes

LINES = [f"{'ABC'[k % 3]}-town,{k * 1.5},{k * k % 17}.25" for k in range(30)]


def read(path, target="y", **options):
    return load(Path(path), FileOptions(**options), Roles(target))


def write(*lines):
    Path("t.csv").write_text("\n".join(["town,x,y", *lines]) + "\n", "utf-8")


@pytest.mark.parametrize(
    "notes",
    [
        ["Source: a survey,,"],
        ["Source: ONS, 2024"],
        ["Source:,ONS,"],
        ["* provisional"],
        ["a) provisional,,"],
        ["(30 rows)"],
        ["Total (all towns),652.5,9"],
        ["Mean,21.75,7", "Std. dev.,13.2,5", "Max,43.5,16.25"],
        [",,", "Confidential,,"],
        ["Figures are rounded to the nearest ten,,", "Unaudited,,"],
        ["Prices include tax, duty, freight, and insurance"],
        [",1 Provisional figure,"],
        ["Total,652.5,", "(a) Estimated,,"],
        [",,", "Source: made up,,", ",,", "1,Leaves out the north.,", "2,Provisional,"],
        ["1,Figures leave out the north.,", "2,So do these.,"],
        [",,", "Key,,", "A-town,Ashby,", "B-town,Bury,"],
        [",,", "A,Ashby,", "B,Bury,"],
        ["A,Ashby,", "B,Bury,"],
        [",,", "Notes,,", "2024,,"],
        [",,", "Column,Meaning,Unit", "x,size,m2"],
    ],
)
def test_footnotes_are_neither_learnt_nor_scored(cli, houses, notes):
    write(*LINES, *notes)
    assert len(read("t.csv").y) == len(read("t.csv", "town").y) == 30
    padded = [note + ",,,," * (note.count(",") == 2) for note in notes]
    Path("t.csv").write_text(houses.frame[:5].to_csv(index=False) + "\n".join(padded), "utf-8")
    assert cli("predict", houses.model, "t.csv").out.count("\n") == 6


@pytest.mark.parametrize(
    "last", ["A-town,,", "New town,,", ",7,", "Max,7,", ",,\nNew town,7,", ",,\nA-town,,"]
)
def test_a_last_row_with_many_gaps_is_still_data(cli, last):
    write(*LINES, last)
    assert "Left out 1 row with no y." in read("t.csv").notes


def test_all_stray_rows_are_named_in_one_run(cli, houses, monkeypatch):
    write(
        "-,m2,EUR",
        *LINES[:10],
        "town,x,y",
        "A-town,ask,1",
        *LINES[10:],
        "too,short",
        "B-town,1,tbc",
        LINES[0],
    )
    said = cli("fit", "t.csv", "-t", "y", status=1).err
    rows = list(map(int, re.findall(r"--skip-row (\d+)", said)))
    assert rows == [2, 13, 14, 35, 36] and len(read("t.csv", skip_rows=rows).y) == 31

    monkeypatch.setattr(scoring, "STREAMED", 2000)
    frame = houses.frame.astype({"area": object, "sold": object})
    frame.loc[[3, 390], "area"], frame.loc[200, "sold"] = "large", "soon"
    frame.to_csv("t.csv", index=False)
    said = cli("predict", houses.model, "t.csv", "-o", "p.csv", status=1).err
    assert "--skip-row 5 --skip-row 202 --skip-row 392 " in said and "--missing large --missing soon" in said


def test_a_code_for_a_gap_is_pointed_out_and_then_remembered(cli, quick_fits):
    x = np.random.default_rng(0).uniform(2, 1400, 100).round(1)
    pd.DataFrame({"x": np.where(np.arange(100) % 9, x, -200), "y": x}).to_csv("t.csv", index=False)
    note = next(note for note in read("t.csv").notes if "stands far" in note)
    assert note.endswith("x (12 rows). If it means a gap, add --missing -200")
    cli("fit", "t.csv", "-t", "y", "-o", "m.normnet", *shlex.split(note.split("add ")[1]))
    guesses = normnet.load("m.normnet").predict({"x": [-200, np.nan, 2]})
    assert guesses[0] == guesses[1] != guesses[2]


def test_only_far_and_repeated_values_are_suspected():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    ordinary = [
        x,
        x.clip(-1, 1),
        (x > 0) * (900 + x),
        rng.poisson(1, 300) - 1.0,
        np.append(x, 999),
        np.exp(3 * x),
    ]
    assert missing_codes(dict(zip("abcdef", ordinary, strict=True))) == []
    assert "--missing 99" in missing_codes({"rating": rng.choice([1.0, 2, 3, 4, 5, 99], 300)})[0]
    for codes, rest in [([99], x > 0), ([998, 999], x), ([-999], 150 * x), ([-1], np.arange(300) % 50)]:
        notes = missing_codes({"x": np.append(np.repeat(codes, 9), rest) * 1.0})
        assert sorted(int(note.split()[-1]) for note in notes) == codes


def test_a_cell_merged_down_a_column_fills_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Report"], [], [None, "region", "y"], *([None, "NS"[k // 6], k + 0.5] for k in range(12))]:
        book.active.append(row)
    for cells in ("B4:B9", "B10:B15", "A1:C2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx").rows().table.raw(0).tolist() == ["N"] * 6 + ["S"] * 6


def test_parquet_string_views_and_uuids(cli, quick_fits):
    keys = [uuid.UUID(int=k % 2) for k in range(40)]
    columns = {
        "key": pa.array([key.bytes for key in keys], pa.uuid()),
        "town": pa.array(["a", "a", "b", "b"] * 10, pa.string_view()),
        "tags": [["x"]] * 40,
        "y": [0.5, 10.5, 100.5, 110.5] * 10,
    }
    pq.write_table(pa.table(columns), "t.parquet")
    cli("fit", "t.parquet", "-t", "y", "-o", "m.normnet", "--skip-row", 2, "--drop", "tags")
    found = pd.read_csv(io.StringIO(cli("predict", "m.normnet", "t.parquet", "--id", "key,town").out))
    assert found["key"].tolist() == list(map(str, keys))
    np.testing.assert_allclose(found["prediction"], columns["y"], atol=2)


def test_a_class_is_the_same_in_another_case_but_a_genotype_is_not(cli):
    for cells, classes in [
        (["Yes", "Yes", "YES", "no"], {"Yes", "no"}),
        (["AA", "Aa", "aa"], {"AA", "Aa", "aa"}),
    ]:
        write(*(f"a,{k},{cell}" for k, cell in enumerate(cells * 9)))
        assert set(read("t.csv").y) == classes
