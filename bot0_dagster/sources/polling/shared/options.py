"""The options that several built-in detectors share."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from bot0_dagster.errors import FieldError
from bot0_dagster.models.agent_file import VARIABLE_PATTERN
from bot0_dagster.models.hosts import Origin, is_loopback_host
from bot0_dagster.models.options import Fields, Option, validate_with
from bot0_dagster.sources.polling.options import DetectorOptions, DetectorSource, StringList

if TYPE_CHECKING:
    from bot0_dagster.models.trigger import Trigger

LOCAL_BLOCKER = "a local file, program or server"
_SECRET_HEADER = re.compile("(?i)auth|token|key|secret")


def _validate_jmespath(expression: str) -> None:
    import jmespath

    jmespath.compile(expression)


def _validate_header(header: str) -> None:
    if not re.match(r"[\w-]+:", header):
        raise ValueError("write 'NAME: VALUE'")


JmesPath = Annotated[str, validate_with(_validate_jmespath)]


def require_option(is_valid: object, field: str, problem: str) -> None:
    """Raise FieldError for `field` unless `is_valid`."""
    if not is_valid:
        raise FieldError(field, f"Bad {field}: {problem}.")


def is_web_url(target: str) -> bool:
    """Return whether `target` is an HTTP URL. One that starts with a variable is assumed to be."""
    return target.lower().startswith(("http://", "https://", "${"))


def _is_loopback_url(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback_host(urlsplit(url).hostname or "")
    return False


class UrlSource(DetectorSource):
    """A detector that fetches `url`. Each subclass declares that option with its own flag."""

    primary_option = "url"

    url: StringList
    headers: Annotated[
        StringList,
        validate_with(_validate_header),
        Option("Send this header. ${VARIABLE} is a secret.", "'NAME: VALUE'"),
    ] = []

    @property
    def target(self) -> str:
        return self.url[0]

    @property
    def upstream(self) -> str:
        return "/".join(self.target.partition("?")[0].split("/")[:3])

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        """Also reject a literal secret in a header, which would be stored and shown with the trigger."""
        source = super().from_fields(fields)
        for name, _, value in (header.partition(":") for header in source.headers):
            if _SECRET_HEADER.search(name) and not VARIABLE_PATTERN.search(value):
                hint = "Put its value in .env, and write ${VARIABLE} here, in single quotes."
                raise FieldError("headers", f"The header {name} would be stored. {hint}")
        return source

    def list_templates(self) -> list[str]:
        """Return the option values in which `${VARIABLE}` is expanded."""
        return [*self.url, *self.headers]

    def list_http_urls(self) -> list[str]:
        """Return the items of `url` that must be HTTP URLs."""
        return self.url

    def list_secret_variables(self) -> list[str]:
        return VARIABLE_PATTERN.findall(" ".join(self.list_templates()))

    def get_execution_risk(self) -> str | None:
        return None

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        return LOCAL_BLOCKER if any(map(_is_loopback_url, self.list_http_urls())) else None

    @model_validator(mode="after")
    def _validate_urls(self) -> Self:
        for url in self.list_http_urls():
            if not url.startswith("${"):
                Origin.from_url(url)
        return self


class ItemIdOptions(DetectorOptions):
    id: Annotated[
        JmesPath, Option("The unique id of an item.", "JMESPATH", outdates_state=True, is_common=True)
    ] = ""
