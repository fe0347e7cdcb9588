"""Queries that move triggers between daemons."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.db import claims, daemons, database, signals, triggers


@dataclass(frozen=True, kw_only=True)
class FailoverOffer:
    """A trigger that this daemon may take over from its host, the daemon that it is assigned to now."""

    trigger_id: UUID
    host_id: UUID
    host_name: str
    host_workspace: str | None
    # This daemon is its home: the one that it was deployed to.
    is_failback: bool
    # The default model of its home daemon.
    home_model: str | None


def list_offers() -> list[FailoverOffer]:
    """Return this daemon's own triggers on other hosts, and the triggers of hosts whose heartbeat has lapsed.

    The home daemon has priority, and then, for 15 s, its designated backup.
    """
    return database.fetch_all(
        FailoverOffer,
        f"""
        WITH d AS ({daemons.STATUS_QUERY})
        SELECT t.id AS trigger_id, host.id AS host_id, coalesce(host.alias, host.name) AS host_name,
               host.workspace AS host_workspace, home.id = me.id AS is_failback, home.model AS home_model
        FROM d me, d host
        JOIN ctx0_triggers t ON t.target_daemon_id = host.id
        JOIN d home ON home.id = coalesce(t.home_daemon_id, host.id)
        WHERE me.id = %(me)s AND me.steady AND host.id <> me.id AND (home.id = me.id OR (
            host.lapsed_at < now()
            AND me.role = 'agent' AND me.user_id = home.user_id AND (home.id = host.id OR NOT home.steady)
            AND (host.lapsed_at < now() - interval '15 s'
                 OR NOT EXISTS (SELECT FROM d WHERE id = home.backup_id AND id <> me.id AND steady))))
        """,
        me=daemons.get_local_daemon().id,
    )


def take_over_trigger(trigger_id: UUID, host_id: UUID) -> bool:
    """Assign the trigger to this daemon. Return False if it is no longer on `host_id`.

    A poll in flight can then not commit, but a running attempt can. The trigger's `cwd` is stored relative
    to the workspace, and so resolves to this daemon's.
    """
    local_id = daemons.get_local_daemon().id
    with claims.lock_claims(host_id):
        trigger = triggers.lock_trigger(trigger_id)
        if not trigger or trigger.target_daemon_id != host_id:
            return False
        home_id = trigger.home_daemon_id or host_id
        triggers.revise_trigger(
            trigger_id,
            target_daemon_id=local_id,
            home_daemon_id=None if home_id == local_id else home_id,
            **dict.fromkeys(("poll_lease", "poll_holder", "poll_lease_expires_at")),
        )
        signals.send("triggers")
        signals.send("events")
    return True
