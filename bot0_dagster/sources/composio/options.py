"""A trigger whose events Composio pushes."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated

from pydantic import Field

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Option
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.source import Activation, SourceTask
from bot0_dagster.models.trigger import Definition, Trigger
from bot0_dagster.sources.webhook.hook import Hook, HookSource

_RECONCILE_INTERVAL_SECONDS = 600
# The options that identify an instance at Composio.
_INSTANCE_FIELDS = ("composio_slug", "composio_config", "composio_account_id")


class ComposioSource(HookSource):
    kind = "native"
    trigger_type = "composio_native"
    summary = "Receives the events of a Composio trigger type."
    primary_option = "composio_slug"

    composio_slug: Annotated[
        str,
        Field(min_length=1),
        Option("Composio's trigger type.", "SLUG", flag="slug", syntax=syntax.UPPERCASE),
    ]
    composio_config: Annotated[
        dict[str, Json],
        Option(
            "Its config. `bot0 native type SLUG` has the schema.",
            "JSON",
            flag="config",
            syntax=syntax.JSON,
            is_common=True,
        ),
    ] = {}
    composio_account_id: Annotated[
        str | None, Option("The connected account. Default: your first for it.", "ID", flag="account")
    ] = None

    @classmethod
    def find_hooks(cls, names: Collection[str]) -> Mapping[str, Hook]:
        from bot0_dagster.sources.composio.receiver import HOOK_NAME, ComposioHook, list_secrets

        return {HOOK_NAME: ComposioHook(list_secrets())} if HOOK_NAME in names else {}

    @classmethod
    def create_tasks(cls) -> list[SourceTask]:
        from bot0_dagster.sources.composio.reconciler import reconcile_instances

        return [SourceTask(function=reconcile_instances, interval_seconds=_RECONCILE_INTERVAL_SECONDS)]

    def prepare_definition(
        self, principal: Principal, definition: Definition, previous: Trigger | None
    ) -> Definition:
        from bot0_dagster.sources.composio import lifecycle

        # An agent file does not record an inferred toolkit, so a reload infers it again. An exported trigger
        # that had none gains none.
        had_toolkit = definition.is_agentmd or (previous and previous.permissions.toolkit)
        needs_toolkit = definition.file and definition.permissions.toolkit is None and had_toolkit
        if self._has_same_instance(previous) and not needs_toolkit:
            return definition
        return lifecycle.resolve_definition(principal, definition, self)

    def deploy_trigger(
        self, principal: Principal, previous: Trigger | None, save: Callable[[], Trigger]
    ) -> Activation:
        from bot0_dagster.sources.composio import lifecycle

        if self._has_same_instance(previous):
            return super().deploy_trigger(principal, previous, save)
        return Activation(warnings=lifecycle.deploy_instance(principal, self, previous, save))

    def resume_trigger(self, trigger: Trigger, save: Callable[[], None]) -> None:
        from bot0_dagster.sources.composio import lifecycle

        lifecycle.resume_instance(trigger, self, save)

    def release_trigger(self, trigger: Trigger) -> list[str]:
        from bot0_dagster.sources.composio import instances

        return instances.try_release_instance(trigger.composio_trigger_id)

    def is_secret_missing(self) -> bool:
        from bot0_dagster.sources.composio import receiver

        return not receiver.list_secrets()

    def infer_event_type(self, trigger: Trigger, payload: Json) -> str:
        return self.composio_slug

    def _has_same_instance(self, previous: Trigger | None) -> bool:
        if not (previous and isinstance(previous.source, ComposioSource)):
            return False
        return all(getattr(previous.source, name) == getattr(self, name) for name in _INSTANCE_FIELDS)
