"""A trigger that receives signed HTTP deliveries."""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.config import get_settings, is_variable_name
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.options import Option, validate_with
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.source import Activation
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.event_builder import build_event
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.hook import NO_PUBLIC_URL_WARNING, Hook, HookSource, build_hook_url
from bot0_dagster.sources.webhook.schemes import SCHEMES

if TYPE_CHECKING:
    SchemeName = str
else:
    SchemeName = Literal[*SCHEMES]

# How long the previous secret stays valid after `bot0 rotate`.
_ROTATION_OVERLAP = timedelta(hours=24)


def _validate_variable_name(name: str) -> None:
    if not is_variable_name(name):
        raise ValueError("it must name a variable of .env or the environment, not hold its value")


class WebhookSource(HookSource):
    kind = trigger_type = "webhook"
    summary = "Receives signed HTTP deliveries at its own URL."
    primary_option = "webhook_scheme"

    webhook_scheme: Annotated[SchemeName, Option("How the sender signs.", flag="scheme")]
    webhook_secret_env: Annotated[
        list[str],
        Field(max_length=2),
        validate_with(_validate_variable_name),
        Option(
            "The variable that holds the secret, or twice for two. Default: bot0 generates one.",
            "VARIABLE",
            flag="secret-env",
            is_common=True,
        ),
    ] = []

    @classmethod
    def find_hooks(cls, names: Collection[str]) -> Mapping[str, Hook]:
        from bot0_dagster.sources.webhook.trigger_hook import find_trigger_hooks

        return find_trigger_hooks(names)

    def deploy_trigger(
        self, principal: Principal, previous: Trigger | None, save: Callable[[], Trigger]
    ) -> Activation:
        """Generate a secret if the trigger has none for its scheme, or delete one that it no longer uses."""
        from bot0_dagster.db import database
        from bot0_dagster.sources.webhook import signing_secrets

        with database.transaction():
            trigger = save()
            if self.webhook_secret_env:
                signing_secrets.delete_generated_secrets(trigger.id)
            elif not self._can_reuse_secret(previous):
                return Activation(secret=signing_secrets.generate_secret(trigger.id, self.webhook_scheme))
        return Activation()

    def rotate_secret(self, trigger: Trigger) -> str:
        """Store and return a new secret. The previous one stays valid for 24 hours."""
        from bot0_dagster.sources.webhook import signing_secrets

        if self.webhook_secret_env:
            raise Bot0Error(
                f"The secret of {trigger.name} is in .env. To rotate it, name the new and the old variable "
                f"with `bot0 edit {trigger.name} --secret-env`."
            )
        return signing_secrets.generate_secret(trigger.id, self.webhook_scheme, _ROTATION_OVERLAP)

    def get_url(self, trigger: Trigger) -> str:
        return build_hook_url(trigger.hook_id or trigger.id)

    def is_secret_missing(self) -> bool:
        from bot0_dagster.sources.webhook import signing_secrets

        variables = self.webhook_secret_env
        return bool(variables) and not signing_secrets.read_secret_variables(variables)

    def list_warnings(self, trigger: Trigger) -> list[str]:
        warnings = [] if get_settings().public_url else [NO_PUBLIC_URL_WARNING]
        if self.is_secret_missing():
            warnings.append("Its secret is not set in .env. Until it is, every delivery is refused.")
        return warnings

    def infer_event_type(self, trigger: Trigger, payload: Json) -> str | None:
        scheme = SCHEMES[self.webhook_scheme]
        delivery = Delivery("", {"content-type": "application/json"}, exact_json.dumps(payload).encode())
        if not scheme.is_event_type_in_payload or scheme.build_handshake_response(delivery):
            return None
        return build_event(scheme.get_event_type(delivery), None).type

    def _can_reuse_secret(self, previous: Trigger | None) -> bool:
        if not (previous and isinstance(source := previous.source, WebhookSource)):
            return False
        return source.webhook_scheme == self.webhook_scheme and not source.webhook_secret_env

    @model_validator(mode="after")
    def _require_issued_secret(self) -> Self:
        if SCHEMES[self.webhook_scheme].is_secret_issued_by_sender and not self.webhook_secret_env:
            raise Bot0Error(f"{self.webhook_scheme} issues the secret. Name its variable with --secret-env.")
        return self
