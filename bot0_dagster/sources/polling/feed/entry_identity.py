"""Decides which entries of a feed are new, although guids may be missing, repeated or regenerated."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jmespath

from bot0_dagster.detectors.strategies import Memory, digest
from bot0_dagster.sources.polling.feed.entry_parser import Entry
from bot0_dagster.sources.polling.poll_failures import SourceError


class IdentifiedEntry(NamedTuple):
    entry: Entry
    # The digests to store once the entry is handled.
    keys: list[str]
    is_new: bool


class _EntryKeys(NamedTuple):
    stored: list[str]
    # The entry is new if none of these has been seen.
    decisive: list[str]


def identify_entries(entries: list[Entry], id_path: str, seen_keys: Memory) -> list[IdentifiedEntry]:
    """Return the `entries` oldest first. `id_path` is a JMESPath that overrides the default identity."""
    all_keys = (
        _compute_custom_keys(entries, id_path) if id_path else _compute_default_keys(entries, seen_keys)
    )
    identified, listed_keys = [], set()
    for entry, keys in zip(entries, all_keys, strict=True):
        is_new = keys.decisive[0] not in listed_keys and not any(map(seen_keys.has, keys.decisive))
        identified.append(IdentifiedEntry(entry, keys.stored, is_new))
        listed_keys.add(keys.decisive[0])
    # Unless every entry has a date, assume that the feed lists the newest first.
    identified.reverse()
    if all(entry.published or entry.updated for entry in entries):
        identified.sort(key=lambda item: str(item.entry.published or item.entry.updated))
    return identified


def _compute_custom_keys(entries: list[Entry], id_path: str) -> Iterator[_EntryKeys]:
    for entry in entries:
        if (entry_id := jmespath.search(id_path, vars(entry))) is None:
            raise SourceError(f"An entry has nothing at {id_path}.")
        keys = [digest(entry_id)]
        yield _EntryKeys(keys, keys)


def _compute_default_keys(entries: list[Entry], seen_keys: Memory) -> Iterator[_EntryKeys]:
    """A guid decides if it is unique and some guid has been seen before, since some feeds regenerate them.

    Otherwise the link, title and date decide. If links are unique, the link with either of the two suffices.
    """
    entries = [
        replace(item, id=_normalize_link(item.id), link=_normalize_link(item.link)) for item in entries
    ]
    guid_counts, link_counts = Counter(item.id for item in entries), Counter(item.link for item in entries)
    has_stable_guids = any(seen_keys.has(digest(guid)) for guid in guid_counts if guid)
    for entry in entries:
        guid_keys = [digest(entry.id)] if entry.id else []
        content = [entry.link, entry.title, entry.published]
        content_keys = [digest(content if entry.link or entry.title else [*content, entry.summary])]
        if entry.id and guid_counts[entry.id] == 1:
            keys = guid_keys + content_keys
            yield _EntryKeys(keys, guid_keys if has_stable_guids and not entry.published else keys)
            continue
        if entry.link and link_counts[entry.link] == 1 and len(entries) > 1:
            content_keys += [digest([entry.link, value]) for value in (entry.published, entry.title)]
        yield _EntryKeys(guid_keys + content_keys, content_keys)


def _normalize_link(link: str | None) -> str | None:
    """Remove the scheme and tracking parameters, which can change while the entry does not."""
    return link and re.sub(r"^https?://|[?&]utm_\w+=[^&#]*", "", link)
