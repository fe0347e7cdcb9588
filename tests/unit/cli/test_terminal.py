import io
import logging
from contextlib import redirect_stdout

from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.cli import terminal
from tests.support.terminal_text import HOSTILE, assert_is_escaped, find_control_characters

TEXTS = st.lists(st.text(st.characters() | st.sampled_from(HOSTILE)), max_size=4)


def render_table(headings, rows):
    with redirect_stdout(io.StringIO()) as output:
        terminal.print_table(headings, rows)
    return output.getvalue()


def test_a_log_record_is_escaped(capsys):
    terminal.LogHandler().handle(logging.makeLogRecord({"msg": HOSTILE}))
    assert_is_escaped(capsys.readouterr().err)


@given(TEXTS)
def test_each_joined_item_is_one_line_without_control_characters(items):
    output = terminal.join_lines(f"-{item}" for item in items)
    assert len(output.splitlines()) == len(items)
    assert find_control_characters(output) == set()


@given(TEXTS)
def test_each_table_row_is_one_line_without_control_characters(cells):
    output = render_table(["A", "B"], [[cell, "end"] for cell in cells])
    assert len(output.splitlines()) == len(cells) + 1
    assert find_control_characters(output) == set()


def test_a_table_aligns_wide_characters():
    assert render_table(["A", "B"], [["日本語", "x"], ["ab", "y"]]) == "A       B\n日本語  x\nab      y\n"


def test_a_table_does_not_reformat_numbers():
    assert render_table(["ID"], [["00123e45"], ["1.10"]]) == "ID\n00123e45\n1.10\n"
