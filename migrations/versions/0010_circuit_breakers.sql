-- The state of one provider, URL and key (`account_id`, a digest), for one model on one daemon.
CREATE TABLE ctx0_circuit_breakers (
    id UUID PRIMARY KEY,
    account_id UUID NOT NULL,
    -- Shared by the open rows of one account and cause, so that they send one alert.
    outage_id UUID NOT NULL,
    model TEXT NOT NULL,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    opened_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    alert_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    next_probe_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    closed_at TIMESTAMPTZ
);
ALTER TABLE ctx0_circuit_breakers ENABLE ROW LEVEL SECURITY;

-- On a held event, the breaker that holds it. On a pending or running one, the breaker that it probes.
-- It has no foreign key, since a restore fills the events first.
ALTER TABLE ctx0_trigger_events ADD breaker_id UUID;
CREATE INDEX idx_events_breaker ON ctx0_trigger_events (trigger_id, seq)
    WHERE status = 'held' AND breaker_id IS NOT NULL;

-- When the event's own request last opened a breaker or failed as its probe.
ALTER TABLE ctx0_trigger_events ADD outage_failed_at TIMESTAMPTZ;
CREATE INDEX idx_events_outage_failed ON ctx0_trigger_events (trigger_id, outage_failed_at)
    WHERE outage_failed_at IS NOT NULL;

-- The expression is `claims.DEFERRED_UNTIL`. It is NULL for an event that still blocks the ones behind it.
DROP INDEX idx_events_pending;
CREATE INDEX idx_events_pending ON ctx0_trigger_events
    (trigger_id, (CASE WHEN attempts - excused_attempts >= 3 THEN available_at END), seq) WHERE status = 'pending';

-- `reserved` is now the most that the request in flight can cost. This is charged if it never returns.
ALTER TABLE ctx0_sessions ADD expected_cost NUMERIC;

-- The output limit that cut the reply to the event's next request, or 0. A later attempt starts above it.
ALTER TABLE ctx0_trigger_events ADD cut_output_limit INTEGER NOT NULL DEFAULT 0;

-- For a model with no published price, derived from the costs that its server has reported.
CREATE TABLE ctx0_reported_prices (id UUID PRIMARY KEY, usd_per_input_token NUMERIC NOT NULL);
ALTER TABLE ctx0_reported_prices ENABLE ROW LEVEL SECURITY;
