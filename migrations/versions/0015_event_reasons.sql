-- `reason` is now only for display. Queries use these two columns.
ALTER TABLE ctx0_trigger_events
    -- Set while the event is held.
    ADD hold_reason TEXT CHECK (hold_reason IN ('paused', 'no model', 'budget', 'digest', 'loop', 'outage')),
    -- Set if the event was finished by a user's cancellation or by a digest, and not by an attempt.
    ADD finished_by TEXT CHECK (finished_by IN ('user', 'digest'));

UPDATE ctx0_trigger_events
SET hold_reason = CASE WHEN reason IN ('paused', 'no model', 'budget', 'digest', 'loop') THEN reason
                       WHEN breaker_id IS NOT NULL THEN 'outage' END
WHERE status = 'held';

UPDATE ctx0_trigger_events SET finished_by = 'digest'
WHERE status = 'completed' AND starts_with(reason, 'handed to digest');

UPDATE ctx0_trigger_events SET finished_by = 'user'
WHERE status = 'cancelled' AND reason = 'cancelled by a user';

DROP INDEX idx_events_held;
CREATE INDEX idx_events_held ON ctx0_trigger_events (trigger_id, hold_reason) WHERE status = 'held';
