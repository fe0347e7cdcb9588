"""The `bot0 native` commands, for Composio's triggers, tools and accounts."""

from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Annotated

import typer

from bot0_dagster.cli import options
from bot0_dagster.cli.deploy import NewNameArgument, submit_pushed_trigger
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    YesOption,
    format_preview,
    indent_untrusted,
    join_lines,
    print_list,
    print_result,
    show_spinner,
)
from bot0_dagster.common import exact_json
from bot0_dagster.errors import Bot0Error
from bot0_dagster.services import composio
from bot0_dagster.sources import registry
from bot0_dagster.sources.composio.options import ComposioSource

app = typer.Typer()
commands = typer.Typer(help="Use Composio's triggers, tools and accounts.", no_args_is_help=True)
app.add_typer(commands, name="native")


@commands.command("types")
def list_trigger_types(
    toolkit: Annotated[str | None, typer.Argument(help="Such as gmail. Default: all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List Composio's trigger types."""
    with show_spinner("Querying Composio"):
        trigger_types = composio.list_trigger_types(toolkit)
    print_list(
        trigger_types,
        as_json,
        {
            "SLUG": itemgetter("slug"),
            "KIND": methodcaller("get", "type"),
            "NAME": methodcaller("get", "name"),
        },
        "It has no native triggers. `bot0 deploy` can poll its tools.",
    )


@commands.command("type")
def show_trigger_type(slug: str, as_json: JsonOption = False) -> None:
    """Show a trigger type, with the schema of its config."""
    trigger_type = composio.get_trigger_type(slug)
    texts = map(
        indent_untrusted, filter(None, [trigger_type.get("description"), trigger_type.get("instructions")])
    )
    schema_lines = exact_json.dumps(trigger_type.get("config"), indent=2).split("\n")
    print_result(trigger_type, as_json, join_lines([trigger_type["slug"], *texts, *schema_lines]))


@commands.command("tools")
def search_tools(
    query: Annotated[str | None, typer.Argument(help="Words to search for.")] = None,
    toolkit: Annotated[str | None, typer.Option(metavar="NAME", help="Only this toolkit's.")] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="The maximum number of tools.")
    ] = 20,
    as_json: JsonOption = False,
) -> None:
    """Search Composio's tools, which scripts can call through the proxy."""
    print_list(
        composio.search_tools(query, toolkit, limit),
        as_json,
        {
            "SLUG": itemgetter("slug"),
            "DESCRIPTION": lambda tool: format_preview(tool.get("description") or ""),
        },
        "No tool matches.",
    )


@commands.command("accounts")
def list_accounts(context: typer.Context, as_json: JsonOption = False) -> None:
    """List your connected accounts."""
    columns = {"ID": attrgetter("id"), "TOOLKIT": attrgetter("toolkit.slug"), "STATUS": attrgetter("status")}
    print_list(
        composio.list_accounts(get_principal(context)),
        as_json,
        columns,
        "None yet. `bot0 native connect` adds one.",
    )


@commands.command("connect")
def connect_account(
    context: typer.Context,
    auth_config: Annotated[
        str, typer.Argument(help="An auth config's id (ac_...), from Composio's dashboard.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Get a link at which to connect an account."""
    link = composio.create_account_link(get_principal(context), auth_config)
    print_result(link, as_json, f"To connect {link.connected_account_id}, open {link.redirect_url}")


@commands.command("create", cls=options.build_command_class(partial(registry.list_declarations, "native")))
def create_trigger(
    context: typer.Context, name: NewNameArgument, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Create a trigger that Composio pushes. It needs --slug and a response."""
    with options.parse_options(context, ComposioSource) as fields:
        if not fields.get("composio_slug"):
            raise Bot0Error("A native trigger needs --slug. `bot0 native types TOOLKIT` lists them.")
        submit_pushed_trigger(get_principal(context), fields | {"name": name}, yes, as_json)


@commands.command("subscribe")
def create_subscription(
    context: typer.Context,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a subscription that has another URL.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Have Composio deliver to BOT0_PUBLIC_URL. `create` does this too."""
    subscription = composio.create_subscription(get_principal(context), replace)
    print_result(subscription, as_json, f"Composio delivers to {subscription.url}")


@commands.command("sync")
def sync_instances(as_json: JsonOption = False) -> None:
    """Compare the native triggers with Composio now. `bot0 up` does so every 10 minutes."""
    with show_spinner("Querying Composio"):
        drifts = composio.reconcile_instances()
    report = join_lines(f"{item.trigger}: {item.drift}" for item in drifts)
    print_result(drifts, as_json, report or "Every trigger matches its instance.")
