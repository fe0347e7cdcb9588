ALTER TABLE ctx0_triggers ADD COLUMN last_refused_at TIMESTAMPTZ;

CREATE INDEX idx_events_cancelled ON ctx0_trigger_events (trigger_id) WHERE status = 'cancelled';
CREATE INDEX idx_notifications_order ON ctx0_notifications (attempts, id) WHERE sent_at IS NULL;
