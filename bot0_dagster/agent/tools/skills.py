"""Skills: the instructions, references and scripts in `agents/_config/skills`, loaded on demand."""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.prompts import substitution
from bot0_dagster.agent.tools.declaration import UNKNOWN_EFFECTS, Effects, ToolContext, declare_tool
from bot0_dagster.agent.tools.shell import format_process_result
from bot0_dagster.agent_files import frontmatter
from bot0_dagster.common import limits
from bot0_dagster.common.text import read_user_file
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.errors import Bot0Error, ResponseError, ToolError
from bot0_dagster.models import agent_file
from bot0_dagster.system import subprocesses

_SCRIPT_TIMEOUT_SECONDS = 30
_INTERPRETERS = {".py": sys.executable, ".sh": "bash", ".bash": "bash", ".js": "node", ".mjs": "node"}


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    directory: Path
    summary: str
    # Whether the instructions list it.
    is_listed: bool
    body: str


def load_skills(attempt: AttemptState) -> list[Skill]:
    root = Path(attempt.config.cwd, agent_file.CONFIG_DIRECTORY, "skills")
    return [_load_skill(name, (root / name).resolve()) for name in attempt.permissions.skills]


def _has_skills(attempt: AttemptState) -> bool:
    return bool(attempt.permissions.skills)


@declare_tool(Effects(has_side_effects=False), is_offered=_has_skills)
def skill_use(context: ToolContext, skill_name: str, arguments: str = "") -> str:
    """Load a skill's instructions."""
    attempt, skill = context.attempt, _get_skill(context.attempt, skill_name)
    variables = {"SKILL_DIR": str(skill.directory), "TZ": attempt.claim.timezone}
    words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', arguments)]
    attempt.add_taint(substitution.get_taint(skill.body, f"the skill {skill.name}"))
    return substitution.expand_placeholders(skill.body, words, Path(attempt.config.cwd), variables)


@declare_tool(Effects(has_side_effects=False, reads_local_data=True), is_offered=_has_skills)
def skill_read_file(context: ToolContext, skill_name: str, file_path: str) -> str:
    """Read a file in a skill's directory, such as one of its references."""
    skill = _get_skill(context.attempt, skill_name)
    return read_user_file(_resolve_skill_file(skill.directory, file_path), limits.FILE_BYTES)


@declare_tool(UNKNOWN_EFFECTS, is_offered=_has_skills)
async def skill_run_script(
    context: ToolContext, skill_name: str, script_name: str, script_args: str = ""
) -> str:
    """Run one of a skill's scripts, for up to 30 s."""
    attempt, skill = context.attempt, _get_skill(context.attempt, skill_name)
    script = _resolve_skill_file(skill.directory / "scripts", script_name.removeprefix("scripts/"))
    variables = get_settings().get_referenced_variables(script.read_text(errors="replace"))
    attempt.secrets += select_secret_values(variables)
    interpreter = _INTERPRETERS.get(script.suffix.lower())
    result = await subprocesses.run_process_async(
        [*filter(None, [interpreter]), str(script), *shlex.split(script_args)],
        cwd=Path(attempt.config.cwd),
        env=get_settings().build_public_environment() | variables,
        timeout=_SCRIPT_TIMEOUT_SECONDS,
    )
    return format_process_result(result)


def _load_skill(name: str, directory: Path) -> Skill:
    try:
        document = frontmatter.read_document(directory / "SKILL.md")
    except Bot0Error as error:
        raise ResponseError(str(error)) from None
    values = document.values
    hint = f" Arguments: {values['argument-hint']}" if values.get("argument-hint") else ""
    return Skill(
        name=name,
        directory=directory,
        summary=f"{values.get('description', '')}{hint}",
        is_listed=values.get("user-invocable") is not False,
        body=document.body,
    )


def _get_skill(attempt: AttemptState, name: str) -> Skill:
    skills = {skill.name: skill for skill in load_skills(attempt)}
    if name not in skills:
        raise ToolError(f"There is no skill {name}. There are: {', '.join(skills)}.")
    return skills[name]


def _resolve_skill_file(directory: Path, name: str) -> Path:
    path = (directory / name).resolve()
    is_inside = path.is_relative_to(directory.resolve())
    if not is_inside or not path.is_file() or path.name.casefold().startswith(".env"):
        raise ToolError(f"The skill has no file {name}.")
    return path
