"""Loads YAML within limits on its depth and on its size after alias expansion."""

from dataclasses import dataclass
from typing import Any

import yaml

from bot0_dagster.common import limits

MAX_DEPTH = 50
MAX_NODES = 20_000
MAX_CHARS = limits.MB
# Converting a base 60 number, such as 1:30:00, takes quadratic time.
MAX_NUMBER_CHARS = 100

_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class RejectedYamlError(yaml.MarkedYAMLError):
    """The YAML is well-formed, but exceeds a limit or has a duplicate key."""

    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


@dataclass(frozen=True)
class _ExpandedSize:
    node_count: int
    char_count: int
    height: int


def load_yaml(text: str) -> tuple[yaml.Node | None, Any]:
    """Return the root node of the single document in `text`, and its value."""
    loader = _LimitedLoader(text)
    root = loader.get_single_node()
    return root, root and loader.construct_document(root)


class _LimitedLoader(yaml.SafeLoader):
    """Checks each node as it is composed, so that it stops at the first one past a limit."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[yaml.Node, _ExpandedSize] = {}
        self._depth = self._node_count = self._char_count = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        mark, is_alias = event.start_mark, isinstance(event, yaml.AliasEvent)
        self._check_limits(1, mark)
        node_count, char_count = self._node_count, self._char_count
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node
        if not is_alias:
            _validate_node(node)
            self._node_count += 1
            self._char_count += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            height = 1 + max((self._sizes[child].height for child in _list_children(node)), default=0)
            self._sizes[node] = _ExpandedSize(
                self._node_count - node_count, self._char_count - char_count, height
            )
        elif size := self._sizes.get(node):
            self._node_count += size.node_count
            self._char_count += size.char_count
        else:
            raise RejectedYamlError(f"the alias *{event.anchor} is inside its own anchor", mark)
        self._check_limits(self._sizes[node].height, mark)
        return node

    def _check_limits(self, height: int, mark: Any) -> None:
        for is_exceeded, limit in (
            (self._depth + height > MAX_DEPTH, f"{MAX_DEPTH} levels of nesting"),
            (self._node_count > MAX_NODES, f"{MAX_NODES:,} keys and values"),
            (self._char_count > MAX_CHARS, f"{MAX_CHARS // limits.MB} MB"),
        ):
            if is_exceeded:
                raise RejectedYamlError(f"with any aliases expanded, it is over the limit of {limit}", mark)


def _list_children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _validate_node(node: yaml.Node) -> None:
    if node.tag in _NUMBER_TAGS and len(node.value) > MAX_NUMBER_CHARS:
        raise RejectedYamlError(f"a number is over the limit of {MAX_NUMBER_CHARS} digits", node.start_mark)
    # PyYAML would keep the last value of a duplicate key.
    names = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if key.value in names:
                raise RejectedYamlError(f"{key.value} is given twice", key.start_mark)
            names.add(key.value)
