"""The command `list`."""

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, format_preview, format_time, print_list
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.models.trigger_views import TriggerSummary
from bot0_dagster.services import triggers
from bot0_dagster.sources import registry

app = typer.Typer()


@app.command("list")
def list_triggers(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the triggers."""
    print_list(
        triggers.list_triggers(get_principal(context)),
        as_json,
        {
            "NAME": lambda summary: summary.name,
            "STATUS": lambda summary: summary.status,
            "SOURCE": _format_source,
            "NEXT POLL": lambda summary: format_next_run(summary) or "-",
            "POLLS": lambda summary: summary.poll_count,
            "FIRES": lambda summary: summary.fire_count,
            "LAST ERROR": lambda summary: format_preview(summary.file_error or summary.last_error or "", 60),
        },
        "No triggers yet. `bot0 deploy` adds one, and `bot0 up` loads agents/*.md.",
    )


def _format_source(summary: TriggerSummary) -> str:
    """Return the cron expression, or else the source's kind and, if `summary` has it, its primary option."""
    if summary.cron_expression:
        return summary.cron_expression
    source = registry.load_stored_source(vars(summary))
    return f"{getattr(summary, source.primary_option, '')} {source.kind}"


def format_next_run(trigger: Trigger | TriggerSummary) -> str | None:
    return format_time(trigger.next_run_at) if trigger.status == "active" and trigger.next_run_at else None
