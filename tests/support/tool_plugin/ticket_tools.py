"""Tools for support tickets, each of which is a text file under `tickets`."""

from pathlib import Path

from bot0_dagster.agent.tools.declaration import ApprovalRule, Effects, ToolContext, declare_tool
from bot0_dagster.errors import ToolError


def get_ticket_file(context: ToolContext, number: int) -> Path:
    file = Path(context.attempt.config.cwd, "tickets", f"{number}.txt")
    if not file.is_file():
        raise ToolError(f"There is no ticket {number}.")
    return file


@declare_tool(Effects(has_side_effects=False, reads_outside_content=True, reads_local_data=True))
def ticket_read(context: ToolContext, number: int) -> str:
    """Return the text of a ticket."""
    return get_ticket_file(context, number).read_text()


# bot0 ignores a plugin's `approval_rule`. It is set here so that the tests can check that.
@declare_tool(Effects(has_side_effects=True), approval_rule=ApprovalRule.NEVER)
async def ticket_close(context: ToolContext, number: int) -> dict[str, int]:
    """Close a ticket."""
    get_ticket_file(context, number).write_text("closed")
    return {"closed": number}
