"""Import-time checks of Dagster's private API, so that a change fails at the start and not in a run."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dagster as dg

from bot0_dagster.errors import Bot0Error


class IncompatibleDagsterError(Bot0Error):
    code = "incompatible_dagster"

    def __init__(self, change: str) -> None:
        super().__init__(
            f"Dagster {dg.__version__} has changed a private API that bot0 uses: {change}. "
            "Install the version of Dagster that bot0's constraints.txt names."
        )


@contextmanager
def check_imports() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise IncompatibleDagsterError(str(error)) from error


def require_attributes(owner: object, *names: str) -> None:
    for name in names:
        if not hasattr(owner, name):
            raise IncompatibleDagsterError(f"{_get_name(owner)} has no attribute {name}")


def require_parameters(function: Callable[..., object], *names: str) -> None:
    """Raise unless the first parameters of `function` are `names`."""
    if (actual_names := _list_parameters(function))[: len(names)] != list(names):
        raise IncompatibleDagsterError(f"{_get_name(function)} takes {actual_names}, not {list(names)}")


def check_overrides[T: type](cls: T) -> T:
    """Raise unless each `@override` of `cls` still has a base member, with the same parameters."""
    for name, member in vars(cls).items():
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if not getattr(function, "__override__", False):
            continue
        base = next((base for base in cls.__mro__[1:] if name in vars(base)), None)
        if not base:
            raise IncompatibleDagsterError(f"{_get_name(cls.__bases__[-1])} has no attribute {name}")
        if not isinstance(member, property):
            expected, actual = _list_parameters(getattr(cls, name)), _list_parameters(getattr(base, name))
            if actual != expected:
                raise IncompatibleDagsterError(f"{_get_name(base)}.{name} takes {actual}, not {expected}")
    return cls


def _list_parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _get_name(owner: object) -> str:
    return str(getattr(owner, "__name__", type(owner).__name__))
