import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.errors import InputError
from shapeprior.io.tables import read_table, write_table


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    rows = read_table(tmp_path / "t.csv", ("case", "lean_pct"), {"id": "case"})
    return [(row["case"], row.number("lean_pct")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "case,lean_pct\na,1234.5\nb,-2\n",
        "\ufeffCase;Lean pct\r\na;1234,5\r\n;\r\nb;−2\r\n",
        "Dissections, week 3\n\nID\tLEAN_PCT\t\na\t1 234.5\t\nb\t-2\t\n",
        'sep=,\ncase, lean_pct\na, "1,234.5"\nb , -2',
        "case;lean_pct\ra;1.234,5\rcase;lean_pct\rb;-2\r",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    assert read(tmp_path, text) == [("a", 1234.5), ("b", -2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('case,lean_pct\na,"1,234"\n', "line 2.*two ways"),
        ("case;lean_pct\na;1.234\nb;2,5\n", "line 2.*two ways"),
        ("case,lean_pct\na,61,5\n", "line 2: 3 cells"),
        ("case,lean_pct\na,much\n", "line 2.*'much'"),
        ("case,fat\na,1\n", "no column lean_pct"),
        ("case,lean_pct,lean_pct\n", "two columns"),
        ("\n", "empty"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_names_never_become_formulas_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", "\t=a", " =a"]
    write_table(tmp_path / "t.csv", [{"=name": name, "x": -1.5, "y": np.nan, "z": -3} for name in names])
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=name"
    assert rows == [[f"'{name}", "-1.5", "", "-3"] for name in names]


NAMES = st.text("a1é=+-@',;\" \n", min_size=1).filter(lambda name: name == name.strip())


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, st.floats(allow_nan=False)), max_size=4))
def test_any_table_survives_a_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_table(path, ({"case": name, "x": x} for name, x in rows), ["case", "x"], digits=None)
    assert [(row["case"], row.number("x")) for row in read_table(path, ["case", "x"])] == rows
