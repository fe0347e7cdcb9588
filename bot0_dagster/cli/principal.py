"""The principal that the `--user` option selects."""

import typer

from bot0_dagster.models.principal import OPERATOR, Principal


def get_principal(context: typer.Context) -> Principal:
    return context.find_object(Principal) or OPERATOR
