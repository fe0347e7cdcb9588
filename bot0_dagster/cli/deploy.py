"""The commands that define a trigger: `deploy`, `webhook` and `edit`, and also `rotate` and `dry-run`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import typer

from bot0_dagster.cli import options
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    TriggerNameArgument,
    YesOption,
    format_fields,
    format_preview,
    format_time,
    indent_untrusted,
    is_interactive,
    join_lines,
    print_json,
    print_result,
    print_stderr,
    print_stdout,
    prompt_yes_no,
    require_confirmation,
    show_spinner,
)
from bot0_dagster.common.text import format_count, truncate_start
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.options import Fields
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.state import State
from bot0_dagster.services import deploy, permission_summary, triggers
from bot0_dagster.services.deploy_definition import is_retyped
from bot0_dagster.services.dry_runs import DryRun
from bot0_dagster.sources import registry
from bot0_dagster.sources.webhook.options import WebhookSource

app = typer.Typer()

NewNameArgument = Annotated[str, typer.Argument(help="Lowercase letters, digits and hyphens.")]
InitialStateOption = Annotated[
    str | None, typer.Option(metavar="JSON", help="Start from this state, with no seeding poll.")
]
ReseedOption = Annotated[
    bool | None,
    typer.Option(
        "--reseed/--keep-state", help="On a change of source: seed again, or continue from the last poll."
    ),
]

_PREVIEW_EVENT_COUNT = 5

_AllOptionsCommand = options.build_command_class(registry.list_declarations)


@app.command("deploy", cls=_AllOptionsCommand)
def deploy_trigger(
    context: typer.Context,
    name: NewNameArgument,
    kind: Annotated[
        str | None,
        typer.Option("--type", metavar="KIND", help="A source that no flag selects, such as manual."),
    ] = None,
    initial_state: InitialStateOption = None,
    reseed: ReseedOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Create a trigger, or replace the definition of the one with this name.

    It needs a source and a response. A polled source (--feed, --page, --api, --visual or --script) also needs
    --cron. It is dry-run first, and what it finds now counts as already seen. --cron alone is a schedule, and
    --watch watches files. The response is --prompt or --command, --notify, or both.
    """
    named_class = registry.get_source_class(kind.lower()) if kind else None
    if not (source_class := options.select_source_class(context, named_class)):
        raise Bot0Error(f"A deploy needs a source: {', '.join(options.list_source_flags())} or --type.")
    if named_class and not issubclass(source_class, named_class):
        raise Bot0Error(f"--type is {kind}, but the other options select {source_class.kind}.")
    principal, state = get_principal(context), _parse_state(initial_state)
    with options.parse_options(context, source_class) as fields:
        propose = partial(deploy.propose_deploy, principal, fields | {"name": name}, state)
        _submit_proposal(principal, _build_proposal(propose, reseed), yes, as_json)


@app.command("webhook", cls=options.build_command_class(partial(registry.list_declarations, "webhook")))
def create_webhook(
    context: typer.Context, name: NewNameArgument, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Create a signed webhook, and print its address. It needs --scheme and a response."""
    with options.parse_options(context, WebhookSource) as fields:
        submit_pushed_trigger(get_principal(context), fields | {"name": name}, yes, as_json)


def submit_pushed_trigger(principal: Principal, fields: Fields, yes: bool, as_json: bool) -> None:
    """A new trigger needs no confirmation here: it has no dry run, and is exactly what was typed."""
    proposal = deploy.propose_deploy(principal, fields)
    _submit_proposal(principal, proposal, yes or not proposal.existing, as_json)


@app.command("rotate")
def rotate_secret(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Generate a new secret for a webhook. The old one works for 24 hours more."""
    trigger = triggers.find_trigger(get_principal(context), name)
    secret = trigger.get_source(WebhookSource).rotate_secret(trigger)
    print_result({"secret": secret}, as_json, secret)


@app.command("edit", cls=_AllOptionsCommand)
def edit_trigger(
    context: typer.Context,
    name: TriggerNameArgument,
    unset_input: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Remove an input or secret.")
    ] = None,
    initial_state: InitialStateOption = None,
    reseed: ReseedOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Change the options given. The other options and the state are kept.

    --input and --secret add to what is there. Any other repeated option replaces its list, and '' clears it.
    """
    if not (options.has_options(context) or unset_input or initial_state or reseed):
        raise Bot0Error("Say what to change. `bot0 edit --help` lists the options.")
    principal, state = get_principal(context), _parse_state(initial_state)
    trigger = triggers.find_trigger(principal, name)
    current_class = registry.get_source_class(trigger.source.kind)
    source_class = options.select_source_class(context, current_class)
    if not source_class or is_retyped(trigger, source_class):
        source_class = current_class
    with options.parse_options(context, source_class) as changes:
        if unset_input:
            changes["inputs"] = dict.fromkeys(unset_input) | changes.get("inputs", {})
        propose = partial(deploy.propose_edit, principal, name, changes, state)
        _submit_proposal(principal, _build_proposal(propose, reseed), yes, as_json)


@app.command("dry-run")
def show_dry_run(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Show what a poll would fire now. Nothing is stored."""
    trigger = triggers.find_polled_trigger(get_principal(context), name)
    with show_spinner("Polling"):
        dry_run = triggers.dry_run_trigger(get_principal(context), trigger)
    print_result(dry_run.build_report(), as_json, _format_dry_run(dry_run, is_seeding=False))


def _parse_state(text: str | None) -> State | None:
    return None if text is None else State.parse(text, "--initial-state")


def _build_proposal(
    propose: Callable[[bool | None], deploy.Proposal], reseed: bool | None
) -> deploy.Proposal:
    """Call `propose(reseed)`. If that needs a choice which `reseed` does not make, prompt for it."""
    propose = show_spinner("Trying the source")(propose)
    try:
        return propose(reseed)
    except deploy.ReseedChoiceError:
        if not is_interactive():
            raise
    return propose(
        prompt_yes_no("The source has changed. Reseed, taking all that is there now as already seen?")
    )


def _submit_proposal(principal: Principal, proposal: deploy.Proposal, yes: bool, as_json: bool) -> None:
    if not (as_json and yes):
        for section in _format_proposal(proposal):
            print_stderr(section) if as_json else print_stdout(section)
    if proposal.needs_confirmation:
        require_confirmation(
            f"{'Change' if proposal.existing else 'Deploy'} {proposal.definition.name}?", yes
        )
    result = deploy.apply_proposal(principal, proposal)
    print_json(result) if as_json else print_stdout(join_lines(_format_result(result, proposal)))


def _format_proposal(proposal: deploy.Proposal) -> Iterator[str]:
    source = proposal.definition.source
    if proposal.dry_run:
        yield _format_dry_run(proposal.dry_run, proposal.seeding)
    elif not proposal.existing:
        yield f"Its source: {source.kind}. {source.summary}"
    if summary := permission_summary.summarize_permissions(proposal.definition):
        yield join_lines(["Its response:", format_fields(summary)])


def _format_dry_run(dry_run: DryRun, is_seeding: bool) -> str:
    verb, events = "found" if is_seeding else "would fire", dry_run.events
    lines = [f"Dry run: {verb} {format_count(len(events), 'event')} in {dry_run.duration_ms} ms."]
    lines += [f"    {event.type}  {format_preview(event.payload)}" for event in events[:_PREVIEW_EVENT_COUNT]]
    if len(events) > _PREVIEW_EVENT_COUNT:
        lines.append(f"    and {len(events) - _PREVIEW_EVENT_COUNT:,} more")
    if dry_run.log:
        lines += ["It also printed:", indent_untrusted(truncate_start(dry_run.log, 1000))]
    if dry_run.repeated_events:
        repeats = format_count(len(dry_run.repeated_events), "event")
        lines.append(
            f"Warning: it would fire again on its own state ({repeats}), and may do so at every poll."
        )
    else:
        lines.append("Run again on its own state, it fires nothing.")
    return join_lines(lines)


def _format_result(result: deploy.DeployResult, proposal: deploy.Proposal) -> Iterator[str]:
    if result.created:
        yield f"Deployed {result.name}, to run in {result.cwd}."
    elif result.changed:
        yield f"Changed {result.name}: {', '.join(result.changed)}."
    else:
        yield f"{result.name} has the same definition."
    if result.url:
        yield f"Have the sender post to {result.url}"
    if result.secret:
        yield f"Its secret, shown only this once, is {result.secret}"
    if result.state_origin:
        seen = format_count(len(proposal.dry_run.events) if proposal.dry_run else 0, "existing event")
        origins = {
            "seeded": f"Seeded its state, skipping {seen}",
            "given": "It starts from the state given",
            "kept": "It keeps its state",
        }
        yield f"{origins[result.state_origin]}: {format_preview(result.state)}"
    if result.status == "disabled":
        yield "It is disabled until its agent file exists and is enabled."
    elif result.status != "active":
        yield f"It is paused. Run `bot0 resume {result.name}`."
    elif result.next_run_at:
        noun = "poll" if proposal.definition.is_polled else "run"
        yield f"Next {noun}: {format_time(result.next_run_at, result.cron_timezone)}."
    yield f"Try the response with `bot0 test {result.name}`."
    yield from (f"Warning: {warning}" for warning in result.warnings)
