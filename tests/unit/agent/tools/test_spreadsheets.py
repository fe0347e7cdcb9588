import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.agent.tools import spreadsheets


def escape_all_formulas(text, delimiter=","):
    return spreadsheets.escape_formulas(text, delimiter, lambda _: True)


@pytest.mark.parametrize(
    "cell", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-2+3+cmd|' /C calc'!A0"]
)
def test_a_formula_is_escaped(cell):
    assert escape_all_formulas(f'a,{cell},"{cell}"\n') == f"a,'{cell},\"'{cell}\"\n"


@pytest.mark.parametrize(
    "cell", ["-5", "+5", "-1,234.50", "-1 234,50 €", "-$5", "-1.5e-3", "-12%", "-", "a=b"]
)
def test_a_number_is_not_escaped(cell):
    assert escape_all_formulas(f"a;{cell}\n", ";") == f"a;{cell}\n"


@given(
    st.lists(st.lists(st.text('=-@1a,;" \n'), min_size=2, max_size=3), max_size=4), st.sampled_from(",;\t")
)
def test_escaping_changes_nothing_but_the_start_of_a_formula(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    escaped = list(
        csv.reader(io.StringIO(escape_all_formulas(file.getvalue(), delimiter)), delimiter=delimiter)
    )
    assert [[cell.removeprefix("'") for cell in row] for row in escaped] == rows
    assert not any(cell.lstrip().startswith(("=", "@")) for row in escaped for cell in row)
