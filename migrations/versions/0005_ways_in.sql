ALTER TABLE ctx0_triggers
    -- 0 is no expectation.
    ADD COLUMN expect_within_seconds INTEGER NOT NULL DEFAULT 0,
    -- Whether a job of another Dagster deployment answers its events.
    ADD COLUMN external BOOLEAN NOT NULL DEFAULT false;

-- Whether Dagster has its materialization.
ALTER TABLE ctx0_sessions ADD COLUMN reported BOOLEAN NOT NULL DEFAULT false;
CREATE INDEX idx_sessions_unreported ON ctx0_sessions (finished_at) WHERE finished_at IS NOT NULL AND NOT reported;

CREATE INDEX idx_events_stopped ON ctx0_trigger_events (trigger_id, status) WHERE status IN ('failed', 'waiting');

-- A deploy or an edit that a model asked for, and that waits for a person.
CREATE TABLE ctx0_proposals (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    trigger TEXT NOT NULL,
    tool TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- What the person is shown, and what is carried out.
    arguments JSON NOT NULL,
    plan JSON,
    decision TEXT CHECK (decision IN ('approved', 'denied')),
    answer TEXT,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    expires_at TIMESTAMPTZ NOT NULL
);
ALTER TABLE ctx0_proposals ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON ctx0_proposals USING (user_id = ctx0_user());

-- Signs the console's links and cookies. A new one ends them all.
CREATE TABLE ctx0_signing_key (key TEXT NOT NULL);
INSERT INTO ctx0_signing_key VALUES (gen_random_uuid()::text || gen_random_uuid()::text);
ALTER TABLE ctx0_signing_key ENABLE ROW LEVEL SECURITY;
