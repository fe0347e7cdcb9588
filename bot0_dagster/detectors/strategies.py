"""Trackers that recognize new items, for the built-in detectors and for users' scripts.

    tracker = SeenIds(state, id=lambda item: item["id"])
    events = [{"payload": item} for item in tracker.take(items)]
    print(json.dumps({"fired": bool(events), "events": events, "newState": tracker.state}))

Stored scripts import this module, so its path and its public names are a stable interface.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

Getter = Callable[[Any], Any]


def digest(value: Any) -> str:
    """Return a 64-bit digest of a JSON value. The number 7 and the string "7" have the same one."""
    text = str(value) if isinstance(value, str | int) else json.dumps(value, sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def as_number(value: Any) -> Decimal | None:
    """Return `value` as a finite number, or None if it is not one."""
    with suppress(ArithmeticError):
        if (number := Decimal(str(value))).is_finite():
            return number
    return None


class Memory:
    """A bounded set of digests. It retains each one that this poll accessed, and the last `spare` others."""

    def __init__(self, text: str, spare: int) -> None:
        self._keys, self._max_unaccessed = dict.fromkeys(text.split()), spare
        self._accessed_keys: set[str] = set()

    def has(self, key: str) -> bool:
        self._accessed_keys.add(key)
        return key in self._keys

    def add(self, key: str) -> None:
        self._accessed_keys.add(key)
        self._keys[key] = None

    def text(self) -> str:
        """Return the retained digests in the form that the constructor takes."""
        unaccessed = [key for key in self._keys if key not in self._accessed_keys]
        if (excess_count := len(unaccessed) - self._max_unaccessed) <= 0:
            return " ".join(self._keys)
        accessed = (key for key in self._keys if key in self._accessed_keys)
        return " ".join([*unaccessed[excess_count:], *accessed])


class Tracker(ABC):
    @abstractmethod
    def is_new(self, item: Any) -> bool: ...

    @abstractmethod
    def add(self, item: Any) -> None:
        """Mark `item` as seen."""

    @property
    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The state to pass to the next poll's tracker."""

    def take(self, items: Iterable[Any]) -> list[Any]:
        """Return the new `items` without duplicates, and mark them as seen."""
        new_items = []
        for item in items:
            if self.is_new(item):
                self.add(item)
                new_items.append(item)
        return new_items


class SeenIds(Tracker):
    """An item is new if its id has not been seen, whatever its position or time."""

    def __init__(self, state: Mapping[str, Any], id: Getter, spare: int = 10_000) -> None:
        self._get_id, self._seen_keys = id, Memory(state.get("seen", ""), spare)

    def is_new(self, item: Any) -> bool:
        return not self._seen_keys.has(digest(self._get_id(item)))

    def add(self, item: Any) -> None:
        self._seen_keys.add(digest(self._get_id(item)))

    @property
    def state(self) -> dict[str, Any]:
        return {"seen": self._seen_keys.text()}


class Hash(SeenIds):
    """An item is new if the last poll did not list its content, so a revert counts. Pass it every item."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        super().__init__(state, lambda item: item, spare=0)

    @property
    def state(self) -> dict[str, Any]:
        seen = " ".join(sorted(self._seen_keys.text().split()))
        return {"content_hash": f"sha256:{hashlib.sha256(seen.encode()).hexdigest()}", "seen": seen}


class _OrderedTracker(Tracker):
    """Retains the items with the highest keys, so that one which arrives late among them is still new."""

    _WINDOW_SIZE = 1000
    # The name under which the state holds the highest key.
    _LAST_KEY: str

    def __init__(self, state: Mapping[str, Any], get_id: Getter, get_key: Getter) -> None:
        self._get_id, self._get_key = get_id, get_key
        self._recent: dict[str, Any] = dict(state.get("recent", {}))
        # A state that a person wrote has only the highest key.
        self._floor = state.get("floor") if "recent" in state else state.get(self._LAST_KEY)

    @staticmethod
    @abstractmethod
    def rank(key: Any) -> Decimal:
        """Return the number by which `key` is ordered."""

    def is_new(self, item: Any) -> bool:
        rank = self.rank(self._get_key(item))
        is_above_floor = self._floor is None or rank > self.rank(self._floor)
        return is_above_floor and self._compute_digest(item) not in self._recent

    def add(self, item: Any) -> None:
        self._recent[self._compute_digest(item)] = str(self._get_key(item))

    @property
    def state(self) -> dict[str, Any]:
        keys = sorted(self._recent.values(), key=self.rank)
        is_overfull = len(keys) > self._WINDOW_SIZE
        min_rank = self.rank(keys[-self._WINDOW_SIZE]) if is_overfull else Decimal("-Infinity")
        recent = {name: key for name, key in self._recent.items() if self.rank(key) >= min_rank}
        floor = keys[-len(recent) - 1] if len(recent) < len(keys) else self._floor
        return {self._LAST_KEY: keys[-1] if keys else floor, "floor": floor, "recent": recent}

    def _compute_digest(self, item: Any) -> str:
        return digest([digest(self._get_id(item)), str(self._get_key(item))])


class Cursor(_OrderedTracker):
    """For increasing numeric ids. They are compared as numbers, even if they are strings."""

    _LAST_KEY = "last_id"

    def __init__(self, state: Mapping[str, Any], id: Getter) -> None:
        super().__init__(state, id, id)

    @staticmethod
    def rank(key: Any) -> Decimal:
        if (number := as_number(key)) is None:
            raise ValueError(f"The id {key!r} is not a number, so use the strategy seen.")
        return number


class Timestamp(_OrderedTracker):
    """Compares the items' own times, never the clock. An item whose time advances is new again."""

    _LAST_KEY = "last_checked"

    def __init__(self, state: Mapping[str, Any], id: Getter, time: Getter) -> None:
        super().__init__(state, id, time)

    @staticmethod
    def rank(key: Any) -> Decimal:
        if (number := as_number(key)) is not None:
            # As seconds, a larger value would be thousands of years away, so it is in milliseconds.
            return number / 1000 if number > 10**11 else number
        for parse_time in (datetime.fromisoformat, parsedate_to_datetime):
            with suppress(ValueError):
                time = parse_time(str(key).replace(" UTC", "Z") if str(key)[4:5] == "-" else str(key))
                return Decimal(str((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()))
        raise ValueError(f"{key!r} is not a time in ISO 8601, RFC 2822 or Unix form.")
