import pytest

from bot0_dagster.agent.sandbox import shell_sandbox
from bot0_dagster.agent.tools import spreadsheets
from tests.support.servers import create_tool_call


@pytest.mark.parametrize(
    "write",
    [
        create_tool_call("file_append", path="a.CSV", content="=1+1;-3,5\n"),
        create_tool_call("file_edit", path="a.CSV", old_text="B1)\n", new_text="B1)\n=1+1;-3,5\n"),
        create_tool_call(
            "file_write", path="a.CSV", content="Totals\r\nname;total\r\nsum;=SUM(B1)\r\n=1+1;-3,5\r\n"
        ),
        create_tool_call(
            "bash", command=r"printf '=1+1;-3,5\r\n' >> a.CSV; cp a.CSV $TMPDIR/a; cat $TMPDIR/a > a.CSV"
        ),
        pytest.param(
            create_tool_call("bash", command=r"printf '=1+1;-3,5\r\n' >> a.CSV"),
            marks=pytest.mark.skipif(not shell_sandbox.is_available(), reason="This machine has no sandbox."),
        ),
    ],
)
def test_each_tool_escapes_new_formulas_and_keeps_existing_ones(deployment, agent, write):
    existing = "\ufeffTotals\r\nname;total\r\nsum;=SUM(B1)\r\n".encode()
    (deployment.source / "a.CSV").write_bytes(existing)
    [result] = agent(write, paths=[str(deployment.source)], auto_approve=["bash"])
    assert (deployment.source / "a.CSV").read_bytes() == existing + b"'=1+1;-3,5\r\n"
    assert spreadsheets.NOTE in result


def test_a_copy_of_a_spreadsheet_is_exact(deployment, agent):
    deployment.write_file("source/a.csv", text := 'sum,=SUM(B1),="00123"\n')
    agent(
        create_tool_call("bash", command="LC_ALL=C sort a.csv > b.csv"),
        paths=[str(deployment.source)],
        auto_approve=["bash"],
    )
    assert (deployment.source / "b.csv").read_text() == text
