"""Computes the slots of a cron expression. croniter matches the fields, and this handles daylight saving."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterBadDateError, CroniterError, croniter

from bot0_dagster.common import durations
from bot0_dagster.common.text import format_count
from bot0_dagster.errors import Bot0Error

MissedPolicy = Literal["latest", "skip", "all"]

# Under `missed: skip`, a slot this late still runs.
GRACE_PERIOD = timedelta(minutes=5)
# Missed slots are counted up to this limit.
MAX_MISSED_SLOTS = 5_000

_MINUTE = timedelta(minutes=1)
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def resolve_timezone(name: str | None) -> str:
    """Return the canonical name of the time zone `name`, or of the machine's if it is None."""
    if name is None:
        from tzlocal import get_localzone_name

        name = get_localzone_name() or "UTC"
        now = datetime.now(UTC)
        if now.astimezone(ZoneInfo(name)).utcoffset() != now.astimezone().utcoffset():
            raise Bot0Error("Cannot determine the name of this machine's time zone. Give it with --timezone.")
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.lower() == name.strip().lower():
                return zone_name
    raise Bot0Error(f"Unknown time zone {name!r}. Use a name such as Europe/London.")


@dataclass(frozen=True)
class MissedSlots:
    """Slots that passed without a poll."""

    first: datetime
    last: datetime
    count: int

    def describe(self, missed: MissedPolicy) -> str:
        slots = ("at least " if self.count >= MAX_MISSED_SLOTS else "") + format_count(self.count, "slot")
        period = self.first.isoformat() + (f" to {self.last.isoformat()}" if self.count > 1 else "")
        return f"Skipped {slots}: {period} (missed: {missed})."


@dataclass(frozen=True)
class CatchUpPlan:
    """What a due schedule does now: the slot to poll, if any, and the slots to skip."""

    slot: datetime | None
    gap: MissedSlots | None
    next_run_at: datetime


class Cron:
    def __init__(self, expression: str, timezone: str) -> None:
        self._zone = ZoneInfo(timezone)
        self._text, self._interval = expression, None
        if interval := re.fullmatch(r"(?i)\s*@every\s(.*)", expression):
            self._interval = timedelta(seconds=durations.parse_whole_seconds(interval[1]))
            if not timedelta(0) < self._interval <= timedelta(366):
                raise self._build_error("the interval must be from 1s to 366d")
            return
        fields = _ALIASES.get(expression.strip().lower(), expression).split()
        if len(fields) != 5:
            raise self._build_error("it needs five fields: minute, hour, day, month and weekday")
        if any(field.upper().startswith("R") for field in fields):
            raise self._build_error("a field cannot be random")
        # croniter reads 9-9 as the whole range.
        self._expression = re.sub(r"\b0*(\w+)-0*\1\b(/\d+)?", r"\1", " ".join(fields).lower())
        # As in Debian's cron, a job at a fixed time follows the wall clock, and any other elapsed time.
        self._is_fixed_time = not any(field.startswith("*") for field in fields[:2])

    def describe(self) -> str:
        return self._text.strip().removeprefix("@") if self._interval else f"cron {self._text}"

    def to_english(self) -> str:
        from cron_descriptor import Options, get_description

        if self._interval:
            return self.describe().capitalize()
        try:
            options = Options(use_24hour_time_format=True, locale_code="en_US")
            return str(get_description(self._expression.upper(), options))
        except Exception:
            return self._text

    def compute_max_interval(self) -> timedelta | None:
        """Return the longest interval between slots, or None if the expression depends on the date."""
        if self._interval or not self._expression.endswith(" * * *"):
            return self._interval
        start = datetime(2000, 1, 1, tzinfo=UTC)
        times = croniter(self._expression, start).all_next(datetime)
        slots = itertools.takewhile(lambda time: time <= start + timedelta(days=2), times)
        return max(later - earlier for earlier, later in itertools.pairwise(slots))

    def get_next_slot(self, after: datetime) -> datetime:
        return next(self.iterate_slots(after))

    def iterate_slots(self, after: datetime) -> Iterator[datetime]:
        """Yield each slot later than `after`, in order and in UTC."""
        latest = after.astimezone(UTC)
        while self._interval:
            yield (latest := latest + self._interval)
        repeats: list[datetime] = []
        for wall_time in self._iterate_wall_times(after):
            if not (instants := self._resolve_wall_time(wall_time)):
                continue
            first, *second_pass = instants
            # The second pass through a repeated hour comes after all of the first.
            ready = [*(repeat for repeat in repeats if repeat < first), first]
            repeats = [*(repeat for repeat in repeats if repeat > first), *second_pass]
            for slot in ready:
                if slot > latest:
                    latest = slot
                    yield slot

    def plan_catch_up(self, due_at: datetime, now: datetime, missed: MissedPolicy) -> CatchUpPlan:
        """Apply the `missed` policy to a schedule that has been due since `due_at`."""
        next_slot = self.get_next_slot(due_at)
        if missed == "all" or (next_slot > now and (missed == "latest" or now - due_at <= GRACE_PERIOD)):
            return CatchUpPlan(due_at, None, next_slot)
        slots = [due_at, *itertools.islice(self._iterate_slots_between(due_at, now), MAX_MISSED_SLOTS)]
        # An interval stays aligned to its first slot.
        aligned_time = now - (now - due_at) % self._interval if self._interval else now
        if len(slots) > MAX_MISSED_SLOTS:
            slots[-2:] = (
                [aligned_time - self._interval, aligned_time]
                if self._interval
                else self._find_last_two_slots(now)
            )
        slot = slots.pop() if missed == "latest" or now - slots[-1] <= GRACE_PERIOD else None
        return CatchUpPlan(
            slot, MissedSlots(slots[0], slots[-1], len(slots)), self.get_next_slot(aligned_time)
        )

    def _find_last_two_slots(self, now: datetime) -> list[datetime]:
        span = _MINUTE
        while len(slots := list(self._iterate_slots_between(now - span, now))) < 2:
            span *= 2
        return slots[-2:]

    def _iterate_slots_between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        return itertools.takewhile(lambda slot: slot <= until, self.iterate_slots(after))

    def _iterate_wall_times(self, after: datetime) -> Iterator[datetime]:
        """Yield the matching local times, from early enough to cover an hour that is about to repeat."""
        local = after.astimezone(self._zone)
        repeated = local.replace(fold=1).astimezone(UTC) - local.replace(fold=0).astimezone(UTC)
        start = local.replace(tzinfo=None) - repeated
        try:
            # The "bug" is Debian's rule: if day or weekday starts with *, both must match.
            matches = croniter(self._expression, start, implement_cron_bug=True)
            while True:
                yield matches.get_next(datetime)
        except CroniterBadDateError:
            raise self._build_error("that date never comes") from None
        except (CroniterError, ValueError) as error:
            raise self._build_error(str(error).rstrip(".")) from None

    def _resolve_wall_time(self, wall_time: datetime) -> list[datetime]:
        """Return the UTC times of a job due at `wall_time`: one or, at a clock change, two or none."""
        first, second = (wall_time.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if first < second:
            return [first] if self._is_fixed_time else [first, second]
        if first > second:
            return self._resolve_wall_time(wall_time + _MINUTE) if self._is_fixed_time else []
        return [first]

    def _build_error(self, cause: str) -> Bot0Error:
        return Bot0Error(f"Cron expression {self._text!r} is not valid: {cause}.")


def list_upcoming_slots(
    expression: str, timezone: str | None, after: datetime | None, slot_count: int
) -> list[datetime]:
    """Return the next `slot_count` slots in `timezone`, which also applies to a naive `after`."""
    zone, start = ZoneInfo(resolve_timezone(timezone)), after or datetime.now(UTC)
    if not 1970 <= start.year < 9000:
        raise Bot0Error("The time to start from must be between the years 1970 and 9000.")
    slots = Cron(expression, zone.key).iterate_slots(start if start.tzinfo else start.replace(tzinfo=zone))
    return [slot.astimezone(zone) for slot in itertools.islice(slots, slot_count)]
