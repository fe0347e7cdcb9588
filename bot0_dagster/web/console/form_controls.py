"""Derives the controls of the new-trigger form from the option declarations, and parses what is submitted."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from starlette.datastructures import ImmutableMultiDict

from bot0_dagster.config import get_settings
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Declaration, Fields, merge_fields
from bot0_dagster.sources import registry

type FormValues = ImmutableMultiDict[str, str]
type Widget = Literal["text", "textarea", "checkbox", "checkboxes", "select"]

_YES_NO = {"yes": True, "no": False}


@dataclass(frozen=True)
class Control:
    declaration: Declaration

    @property
    def name(self) -> str:
        """A companion has no key. It has its own control only beside the text of a file."""
        return self.declaration.key or f"{self.declaration.set_by}.{self.declaration.name}"

    @property
    def label(self) -> str:
        words = self.declaration.flag.removeprefix("--") or self.declaration.name
        return words.replace("-", " ").replace("_", " ").capitalize()

    @property
    def widget(self) -> Widget:
        declaration = self.declaration
        if declaration.value_type is bool:
            return "select" if declaration.default is None else "checkbox"
        if declaration.choices:
            return "checkboxes" if declaration.is_repeatable else "select"
        is_long = (
            declaration.option.syntax in (syntax.FILE_CONTENT, syntax.JSON)
            or declaration.name == "response_prompt"
        )
        return "textarea" if is_long or declaration.is_repeatable else "text"

    @property
    def choices(self) -> list[str]:
        """The empty choice leaves the option unset."""
        choices = _YES_NO if self.declaration.value_type is bool else self.declaration.choices
        return ["", *choices] if self.declaration.default is None and not self.is_required else [*choices]

    @property
    def is_required(self) -> bool:
        return self.declaration.field.is_required() and bool(registry.list_kinds_with(self.declaration))

    @property
    def placeholder(self) -> str:
        return (
            ""
            if self.declaration.option.syntax is syntax.FILE_CONTENT
            else self.declaration.metavar.strip("'.")
        )

    @property
    def help(self) -> str:
        return self.declaration.describe() + (" One on each line." if self._has_lines else "")

    @property
    def _has_lines(self) -> bool:
        return self.widget == "textarea" and self.declaration.is_repeatable

    def get_initial_values(self) -> list[str]:
        """A text control starts empty, which leaves its option at the default."""
        if self.widget == "checkbox":
            return ["on"] if self.declaration.default else []
        return self.declaration.format_arguments({}) if self.declaration.choices else []

    def parse_values(self, values: list[str]) -> Fields:
        declaration, text = self.declaration, "".join(values[:1]).replace("\r\n", "\n")
        if self.widget == "checkbox":
            return declaration.parse_input(bool(values))
        if self.widget == "checkboxes":
            return declaration.parse_input(values)
        if not text.strip():
            return {}
        if declaration.option.syntax is syntax.FILE_CONTENT:
            # The form has the text itself, since a path would let a user read any file of the server's.
            return declaration.build_fields(text)
        if declaration.value_type is bool:
            return declaration.parse_input(_YES_NO.get(text))
        items = (
            text.split() if declaration.option.is_variadic else [line.strip() for line in text.split("\n")]
        )
        value = list(filter(None, items)) if self._has_lines else text.strip()
        return declaration.parse_input(value, get_settings().workspace)


@dataclass(frozen=True)
class FormLayout:
    # The required and common options, which are always visible.
    source_controls: list[Control]
    response_controls: list[Control]
    # The others, by the title of their group.
    folded_controls: dict[str, list[Control]]


def list_controls(kind: str) -> list[Control]:
    declarations = {declaration.name: declaration for declaration in registry.list_declarations(kind)}
    return [
        Control(declaration)
        for declaration in declarations.values()
        if not declaration.set_by or declarations[declaration.set_by].option.syntax is syntax.FILE_CONTENT
    ]


def build_layout(kind: str) -> FormLayout:
    source_class, layout = registry.get_source_class(kind), FormLayout([], [], defaultdict(list))
    for control in list_controls(kind):
        if not (control.is_required or control.declaration.option.is_common):
            layout.folded_controls[control.declaration.group.title].append(control)
        elif control.declaration.name in source_class.get_declarations():
            layout.source_controls.append(control)
        else:
            layout.response_controls.append(control)
    layout.source_controls.sort(
        key=lambda control: (control.declaration.name != source_class.primary_option, not control.is_required)
    )
    return layout


def parse_form(kind: str, values: FormValues) -> Fields:
    """Return the flat definition in `values`."""
    options = (control.parse_values(values.getlist(control.name)) for control in list_controls(kind))
    return merge_fields(registry.build_kind_fields(kind), {"name": values.get("name", "").strip()}, *options)
