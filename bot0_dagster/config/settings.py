"""The settings of one home and workspace, and the environments that other programs get from them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from bot0_dagster.common import network_environment
from bot0_dagster.config.directories import list_env_files
from bot0_dagster.config.supervisor_info import read_supervisor_info
from bot0_dagster.config.variables import LOOPBACK, PRIVATE_VARIABLES, DeclaredSettings
from bot0_dagster.errors import Bot0Error

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|PW|CREDENTIAL|AUTH|HOOK|NOTIFY|DATABASE|DSN", re.IGNORECASE)
_TOKEN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{16}")


class RejectedValue(NamedTuple):
    """A value of `.env` that is not in effect. For a file that cannot be parsed, `name` is empty."""

    name: str
    value: str
    message: str

    def describe(self) -> str:
        return f"{self.message} The last valid settings stay in effect."


class Settings(DeclaredSettings):
    workspace: Path
    # Every accepted variable of the `.env` files, including those that only triggers name.
    dotenv: Mapping[str, str] = Field(repr=False)
    rejections: tuple[RejectedValue, ...] = Field(repr=False)

    @property
    def env_file(self) -> Path:
        return self.workspace / ".env"

    @property
    def gateway_url(self) -> str:
        """The URL at which this machine reaches the gateway. A running `bot0 up` decides it."""
        supervisor = read_supervisor_info(self.home)
        return supervisor.gateway_url if supervisor else self.build_local_url(self.port)

    @property
    def hooks_url(self) -> str:
        return self.public_url or self.gateway_url

    def get_variable(self, name: str) -> str | None:
        """Return the text of any variable, from the environment or else `.env`. An empty one is unset."""
        return os.environ.get(name) or self.dotenv.get(name) or None

    def get_variables(self, names: Iterable[str]) -> dict[str, str]:
        return {name: value for name in names if (value := self.get_variable(name))}

    def require_variables(self, names: Sequence[str]) -> dict[str, str]:
        if missing_names := [name for name in names if not self.get_variable(name)]:
            raise Bot0Error(f"{missing_names[0]} is not set. Put it in {self.env_file}.")
        return self.get_variables(names)

    def build_local_url(self, port: int) -> str:
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def list_private_paths(self, cwd: Path) -> list[Path]:
        """Return the paths that the sandbox hides from scripts and from an agent's commands."""
        return [self.home, *filter(Path.is_file, [*list_env_files(self.workspace), cwd / ".env"])]

    def build_public_environment(self) -> dict[str, str]:
        """Return `os.environ` without secrets, Dagster's variables, or `.env`'s other than network ones."""
        return {
            name: value
            for name, value in os.environ.items()
            if (self.dotenv.get(name) != value or name in network_environment.VARIABLES)
            and name not in (*PRIVATE_VARIABLES, network_environment.EXPORT_RECORD)
            and not name.startswith("DAGSTER_")
            and (name, value) != ("NETRC", os.devnull)
        }

    def get_referenced_variables(self, command: str) -> dict[str, str]:
        """Return the variables that `command` names and that are not in the public environment."""
        words = set(re.findall(r"[A-Za-z_]\w*", command)) - self.build_public_environment().keys()
        return self.get_variables(words)

    def ensure_directory(self, *names: str) -> Path:
        """Return the home's subdirectory `names`, after creating it with mode 0700 if it is missing."""
        path = self.home.joinpath(*names)
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Bot0Error(f"Cannot create {path}: {error.strerror}. Check BOT0_HOME.") from error
        return path


def is_variable_name(text: str) -> bool:
    """Return whether `text` is the name of a variable, as opposed to a pasted secret."""
    return bool(re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII)) and not _TOKEN.search(text)


def select_secret_values(variables: Mapping[str, str]) -> list[str]:
    """Return the values to redact: those whose name suggests a secret, or that resemble a token."""
    return [value for name, value in variables.items() if _SECRET_NAME.search(name) or _TOKEN.search(value)]
