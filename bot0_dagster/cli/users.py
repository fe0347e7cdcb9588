"""The commands `users` and `tokens`."""

from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, format_time, print_list, print_result
from bot0_dagster.services import users

app = typer.Typer()
user_commands, token_commands = typer.Typer(), typer.Typer()
app.add_typer(user_commands, name="users")
app.add_typer(token_commands, name="tokens")


@user_commands.callback(invoke_without_command=True)
def list_users(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the users. `local` is the operator."""
    if not context.invoked_subcommand:
        print_list(
            users.list_users(get_principal(context)),
            as_json,
            {
                "NAME": lambda user: user.name,
                "TRIGGERS": lambda user: user.triggers,
                "ID": lambda user: user.id,
            },
            "No users.",
        )


@user_commands.command("add")
def add_user(
    context: typer.Context,
    name: str,
    notify: Annotated[str | None, typer.Option(metavar="URLS", help="The user's Apprise targets.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Add a user, or change their notification targets."""
    user = users.save_user(get_principal(context), name, notify)
    print_result(user, as_json, f"Saved {name}. `bot0 --user {name} tokens create` creates their token.")


@token_commands.callback(invoke_without_command=True)
def list_tokens(context: typer.Context, as_json: JsonOption = False) -> None:
    """List your API tokens."""
    if not context.invoked_subcommand:
        print_list(
            users.list_tokens(get_principal(context)),
            as_json,
            {
                "ID": lambda token: token.id,
                "LABEL": lambda token: token.label,
                "LAST USED": lambda token: format_time(token.last_used_at),
            },
            "No tokens. `bot0 tokens create` creates one.",
        )


@token_commands.command("create")
def create_token(
    context: typer.Context,
    label: Annotated[str, typer.Option(metavar="TEXT", help="A description of its purpose.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Create an API token. Its value is printed only once."""
    token = users.create_token(get_principal(context), label)
    print_result(token, as_json, token.token)


@token_commands.command("revoke")
def revoke_token(
    context: typer.Context,
    token_id: Annotated[str, typer.Argument(metavar="ID")],
    as_json: JsonOption = False,
) -> None:
    """Revoke an API token."""
    print_result(users.revoke_token(get_principal(context), token_id), as_json, "Revoked.")
