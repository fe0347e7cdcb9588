"""Converts between a Markdown file and its YAML frontmatter and body, and finds the line of any key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from bot0_dagster.agent_files.yaml_loader import RejectedYamlError, load_yaml
from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import read_user_file
from bot0_dagster.errors import Bot0Error, FieldError

# Only a line that is `---` alone ends the frontmatter, so a value may contain `---`.
_DOCUMENT = re.compile(r"(\s*---[ \t]*\n)(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_QUOTING_HINT = " Put a value that starts with * or @, or holds a colon, in quotes."
_NO_BREAK_SPACE_HINT = " It has a no-break space (U+00A0), which YAML does not treat as a space."


@dataclass(frozen=True)
class Document:
    path: Path
    values: dict[Json, Json]
    body: str
    root: yaml.Node | None

    def format_message(self, key: str, text: str) -> str:
        """Prefix `text` with the path and the line of the dotted `key`, or of its nearest parent."""
        node, line = self.root, 0
        for part in dict.fromkeys([key, *key.split(".")]):
            for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if str(name.value).lower() == part:
                    node, line = value, name.start_mark.line
        return f"{self.path}:{line + 1}: {text}"

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the path and line to a FieldError whose `field` is a dotted key."""
        try:
            yield
        except FieldError as error:
            raise Bot0Error(self.format_message(error.field, str(error))) from None


def read_document(path: Path) -> Document:
    return split_document(path, read_user_file(path, limits.SCRIPT_BYTES))


def split_document(path: Path, text: str) -> Document:
    if not (match := _DOCUMENT.match(text)):
        raise Bot0Error(f"{path}:1: It must start with YAML between two lines of ---.")
    return parse_yaml(path, "\n" * match[1].count("\n") + match[2], match[3].strip())


def parse_yaml(path: Path, text: str, body: str = "") -> Document:
    try:
        root, values = load_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _NO_BREAK_SPACE_HINT if "\N{NO-BREAK SPACE}" in text else _QUOTING_HINT
        hint = "" if isinstance(error, RejectedYamlError) else hint
        raise Bot0Error(f"{path}:{line}: Bad YAML: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Bot0Error(f"{path}:{line}: Bad YAML: U+{error.character:04X} is not printable.") from None
    # PyYAML raises the built-in errors for a scalar that does not fit its tag, such as `!!bool x`.
    except (yaml.YAMLError, AttributeError, LookupError, ValueError) as error:
        raise Bot0Error(f"{path}:1: Bad YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise Bot0Error(f"{path}:1: Its YAML must be keys and values.")
    return Document(path, values or {}, body, root)


def is_valid_body(text: str) -> bool:
    """Return whether `text` is read back unchanged as a body, which is stripped and has LF line endings."""
    return text == text.strip() and "\r" not in text


def format_document(values: dict[str, Json], body: str) -> str:
    """Return the text from which `split_document` reads `values` and `body`."""
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=limits.SCRIPT_BYTES)
    return f"---\n{text}---\n{body}" + "\n" * bool(body)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Write lines as a block. Escape any other unprintable character, since YAML would normalize some."""
        is_printable = text.replace("\n", "").isprintable() and not text.endswith("\n\n") and text != "\n"
        style = '"' if not is_printable else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
