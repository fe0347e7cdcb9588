"""Keeps the secrets that a prompt, a skill or a custom tool references out of everything that is stored."""

from collections.abc import Iterable
from pathlib import Path

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.common.text import MIN_SECRET_CHARS
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.models import agent_file
from bot0_dagster.models.event import Claim


class SecretMasks:
    """A reversible mapping from secrets to masks. The model gets the secrets, and the database the masks."""

    def __init__(self, claim: Claim) -> None:
        variables = _find_referenced_variables(claim)
        secrets = [secret for secret in select_secret_values(variables) if len(secret) >= MIN_SECRET_CHARS]
        # A mask includes part of the event's id, so that a payload cannot contain one.
        self._masks = {
            value: f"[{name} {claim.id.hex[-6:]}]" for name, value in variables.items() if value in secrets
        }

    def mask_value(self, value: Json) -> Json:
        """Return `value` with its secrets masked, and without what Postgres cannot store."""
        return Scrubber(masks=self._masks).scrub(value)

    def unmask_json(self, json_text: str) -> str:
        for secret, mask in self._masks.items():
            json_text = json_text.replace(mask, exact_json.dumps(secret)[1:-1])
        return json_text


def _find_referenced_variables(claim: Claim) -> dict[str, str]:
    config, permissions = claim.config, claim.config.permissions
    if not (config.is_agentmd or permissions.skills or permissions.custom_tools):
        return {}
    directory = Path(config.cwd, agent_file.CONFIG_DIRECTORY)
    templates = config.agent.response_prompt if config.is_agentmd else ""
    templates += _read_files(directory / "skills" / name / "SKILL.md" for name in permissions.skills)
    code = " ".join(agent_file.SNIPPET_PATTERN.findall(templates))
    code += _read_files(directory / "tools" / f"{name}.py" for name in permissions.custom_tools)
    return agent_file.get_referenced_variables(templates) | get_settings().get_referenced_variables(code)


def _read_files(paths: Iterable[Path]) -> str:
    return "".join(f"\n{path.read_text(errors='replace')}" for path in paths if path.is_file())
