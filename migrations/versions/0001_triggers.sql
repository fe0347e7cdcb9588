CREATE TABLE users (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    name TEXT NOT NULL UNIQUE,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);
INSERT INTO users (name) VALUES ('local');

CREATE TABLE ctx0_daemons (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    device_id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    alias TEXT,
    role TEXT NOT NULL DEFAULT 'agent' CHECK (role IN ('agent', 'daily-driver')),
    last_heartbeat_at TIMESTAMPTZ,
    last_tick_at TIMESTAMPTZ,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

CREATE TABLE ctx0_schedules (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    cron_expression TEXT NOT NULL,
    cron_timezone TEXT NOT NULL DEFAULT 'UTC',
    target_daemon_id UUID REFERENCES ctx0_daemons (id),
    status TEXT NOT NULL DEFAULT 'active',
    settings JSONB NOT NULL DEFAULT '{}',
    next_run_at TIMESTAMPTZ NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);

CREATE TABLE ctx0_triggers (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    name TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    type TEXT NOT NULL,

    composio_trigger_id TEXT,
    composio_slug TEXT,
    composio_config JSONB,

    detection_script TEXT,
    script_name TEXT NOT NULL DEFAULT '',
    cron_expression TEXT,
    cron_timezone TEXT DEFAULT 'UTC',
    schedule_id UUID REFERENCES ctx0_schedules (id),
    missed TEXT NOT NULL DEFAULT 'latest' CHECK (missed IN ('latest', 'skip', 'all')),
    timeout_seconds DOUBLE PRECISION NOT NULL DEFAULT 30,
    auto_resume BOOLEAN NOT NULL DEFAULT false,
    inputs JSONB NOT NULL DEFAULT '{}',
    -- The names of variables, never their values.
    secret_inputs JSONB NOT NULL DEFAULT '{}',
    cwd TEXT,

    state JSONB NOT NULL DEFAULT '{}',
    -- The same state as the script wrote it, with its order of keys.
    state_text TEXT NOT NULL DEFAULT '{}',
    state_digest TEXT GENERATED ALWAYS AS (md5(state_text)) STORED,
    sample_event JSON,

    toolkit TEXT,
    response_prompt TEXT NOT NULL DEFAULT '',
    response_model TEXT,
    response_command TEXT NOT NULL DEFAULT '',
    notify BOOLEAN NOT NULL DEFAULT false,

    tools BOOLEAN NOT NULL DEFAULT true,
    permission_mode TEXT NOT NULL DEFAULT 'auto' CHECK (permission_mode IN ('auto', 'ask', 'dangerously_auto')),
    paths JSONB NOT NULL DEFAULT '[]',
    allow_hosts JSONB NOT NULL DEFAULT '[]',
    http_secrets JSONB NOT NULL DEFAULT '[]',
    mcp_servers JSONB NOT NULL DEFAULT '{}',
    auto_approve JSONB NOT NULL DEFAULT '[]',
    approval_seconds INTEGER NOT NULL DEFAULT 259200,

    budget_usd NUMERIC NOT NULL DEFAULT 5,
    budget_tokens BIGINT NOT NULL DEFAULT 2000000,
    budget_commands INTEGER NOT NULL DEFAULT 200,
    max_tool_calls INTEGER NOT NULL DEFAULT 50,
    max_session_tokens INTEGER NOT NULL DEFAULT 500000,
    max_session_seconds INTEGER NOT NULL DEFAULT 900,

    concurrency INTEGER NOT NULL DEFAULT 1,
    max_attempts INTEGER NOT NULL DEFAULT 12,
    -- 0 is no limit.
    rate_count INTEGER NOT NULL DEFAULT 0,
    rate_seconds INTEGER NOT NULL DEFAULT 3600,
    digest TEXT NOT NULL DEFAULT '',

    target_daemon_id UUID REFERENCES ctx0_daemons (id),
    target_device_id TEXT,

    status TEXT NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'paused', 'error_paused', 'disabled')),
    fire_count INTEGER NOT NULL DEFAULT 0,
    poll_count INTEGER NOT NULL DEFAULT 0,
    last_fired_at TIMESTAMPTZ,
    last_polled_at TIMESTAMPTZ,

    last_error TEXT,
    last_error_at TIMESTAMPTZ,
    consecutive_failures INTEGER NOT NULL DEFAULT 0,
    error_log JSONB NOT NULL DEFAULT '[]',
    improvement_notes JSONB NOT NULL DEFAULT '[]',

    -- A poll commits only if `version` is still the one that its lease saw.
    version BIGINT NOT NULL DEFAULT 0,
    poll_lease UUID,
    poll_holder TEXT,
    poll_lease_expires_at TIMESTAMPTZ,

    source_session_id UUID,
    source_daemon_id UUID,

    created_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    updated_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    synced_at TIMESTAMPTZ,

    UNIQUE (user_id, name)
);
CREATE INDEX idx_triggers_user ON ctx0_triggers (user_id);
CREATE INDEX idx_triggers_user_status ON ctx0_triggers (user_id, status);
CREATE INDEX idx_triggers_daemon ON ctx0_triggers (target_daemon_id);

-- A hand-written `SET state = ...` is a whole edit: the text follows, and a poll in flight is overtaken.
CREATE FUNCTION ctx0_follow_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.state_text := NEW.state::text;
    NEW.version := NEW.version + 1;
    RETURN NEW;
END $$;
CREATE TRIGGER state_inserted BEFORE INSERT ON ctx0_triggers FOR EACH ROW
    WHEN (NEW.state <> '{}' AND NEW.state_text = '{}') EXECUTE FUNCTION ctx0_follow_state();
CREATE TRIGGER state_updated BEFORE UPDATE OF state ON ctx0_triggers FOR EACH ROW
    WHEN (NEW.state <> OLD.state AND NEW.state_text = OLD.state_text) EXECUTE FUNCTION ctx0_follow_state();

CREATE TABLE ctx0_trigger_polls (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    trigger_id UUID NOT NULL REFERENCES ctx0_triggers (id) ON DELETE CASCADE,
    outcome TEXT NOT NULL CHECK (outcome IN ('seeded', 'quiet', 'fired', 'failed', 'missed', 'overtaken')),
    summary TEXT NOT NULL,
    error_class TEXT,
    log TEXT NOT NULL DEFAULT '',
    event_count INTEGER NOT NULL DEFAULT 0,
    -- Empty for a poll that a person asked for.
    scheduled_at TIMESTAMPTZ,
    started_at TIMESTAMPTZ NOT NULL,
    duration_ms INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX idx_polls_trigger ON ctx0_trigger_polls (trigger_id, id);

-- Kept apart from the events: a seeding poll adds ids with no event, and an id outlives its event.
CREATE TABLE ctx0_seen_ids (
    trigger_id UUID NOT NULL REFERENCES ctx0_triggers (id) ON DELETE CASCADE,
    dedupe_key TEXT NOT NULL,
    seen_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    PRIMARY KEY (trigger_id, dedupe_key)
);

CREATE TABLE ctx0_trigger_events (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    seq BIGINT GENERATED ALWAYS AS IDENTITY,
    user_id UUID NOT NULL REFERENCES users (id),
    trigger_id UUID NOT NULL REFERENCES ctx0_triggers (id) ON DELETE CASCADE,
    type TEXT NOT NULL,
    -- JSON, unlike JSONB, keeps the order of keys and the spelling of numbers.
    payload JSON NOT NULL,
    note TEXT,
    is_test BOOLEAN NOT NULL DEFAULT false,

    status TEXT NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'running', 'waiting', 'held', 'completed', 'failed', 'cancelled')),
    reason TEXT,
    -- `attempts` only grows, since it fences off older claims.
    attempts INTEGER NOT NULL DEFAULT 0,
    excused_attempts INTEGER NOT NULL DEFAULT 0,
    available_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    offered_at TIMESTAMPTZ,
    -- The agent's messages up to its latest tool calls, from which another attempt goes on.
    checkpoint TEXT,

    claimed_by UUID REFERENCES ctx0_daemons (id),
    holder TEXT,
    lease_expires_at TIMESTAMPTZ,
    session_id UUID,

    created_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    finished_at TIMESTAMPTZ
);
CREATE INDEX idx_events_trigger ON ctx0_trigger_events (trigger_id, seq);
CREATE INDEX idx_events_pending ON ctx0_trigger_events (trigger_id, seq) WHERE status = 'pending';
CREATE INDEX idx_events_running ON ctx0_trigger_events (trigger_id) WHERE status = 'running';
CREATE INDEX idx_events_held ON ctx0_trigger_events (trigger_id, reason) WHERE status = 'held';

-- A session outlives its event and its trigger, so that spend is never forgotten.
CREATE TABLE ctx0_sessions (
    id UUID PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    trigger_id UUID REFERENCES ctx0_triggers (id) ON DELETE SET NULL,
    trigger_name TEXT NOT NULL,
    event_id UUID REFERENCES ctx0_trigger_events (id) ON DELETE SET NULL,
    attempt INTEGER NOT NULL,
    daemon_id UUID REFERENCES ctx0_daemons (id),
    run_id TEXT,
    status TEXT NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'completed', 'failed', 'cancelled', 'held', 'waiting', 'interrupted')),
    error TEXT,
    output TEXT NOT NULL DEFAULT '',
    log TEXT NOT NULL DEFAULT '',
    model TEXT,
    transcript JSON NOT NULL DEFAULT '[]',
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    -- Empty where the model has no known price.
    cost_usd NUMERIC,
    -- What the call in flight is expected to cost.
    reserved NUMERIC NOT NULL DEFAULT 0,
    reserved_unit TEXT,
    started_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    finished_at TIMESTAMPTZ
);
CREATE INDEX idx_sessions_trigger ON ctx0_sessions (trigger_id, started_at);
CREATE INDEX idx_sessions_event ON ctx0_sessions (event_id);
CREATE INDEX idx_sessions_running ON ctx0_sessions (user_id) WHERE status = 'running';
CREATE INDEX idx_sessions_finished ON ctx0_sessions (finished_at);

CREATE TABLE ctx0_notifications (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    trigger_id UUID REFERENCES ctx0_triggers (id) ON DELETE SET NULL,
    kind TEXT NOT NULL CHECK (kind IN ('result', 'alert')),
    -- Of several with the same key, only the first is kept.
    once TEXT,
    title TEXT NOT NULL,
    body TEXT NOT NULL,
    -- Digests of the targets that have it, so that a retry goes only to the others.
    delivered_to TEXT[] NOT NULL DEFAULT '{}',
    attempts INTEGER NOT NULL DEFAULT 0,
    last_error TEXT,
    next_attempt_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    created_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    sent_at TIMESTAMPTZ
);
CREATE INDEX idx_notifications_unsent ON ctx0_notifications (next_attempt_at) WHERE sent_at IS NULL;
CREATE INDEX idx_notifications_trigger ON ctx0_notifications (trigger_id);
CREATE UNIQUE INDEX idx_notifications_once ON ctx0_notifications (user_id, once) WHERE once IS NOT NULL;

-- Each call is recorded before it starts and when it ends. One that has `expires_at` was put before a person.
CREATE TABLE ctx0_tool_calls (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    event_id UUID NOT NULL REFERENCES ctx0_trigger_events (id) ON DELETE CASCADE,
    -- Which of the model's replies made the call. Some models reuse call ids.
    step INTEGER NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments JSON NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('asked', 'approved', 'denied', 'expired', 'started', 'finished')),
    result TEXT,

    reason TEXT,
    schema JSON,
    expires_at TIMESTAMPTZ,
    decision TEXT CHECK (decision IN ('approved', 'denied', 'expired')),
    edited BOOLEAN NOT NULL DEFAULT false,
    answer TEXT,
    decided_at TIMESTAMPTZ,

    created_at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
    started_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ,
    UNIQUE (event_id, step, call_id)
);
CREATE INDEX idx_tool_calls_asked ON ctx0_tool_calls (expires_at) WHERE status = 'asked';
CREATE INDEX idx_tool_calls_approvals ON ctx0_tool_calls (created_at) WHERE expires_at IS NOT NULL;

CREATE TABLE ctx0_memory (
    user_id UUID NOT NULL REFERENCES users (id),
    trigger_id UUID NOT NULL REFERENCES ctx0_triggers (id) ON DELETE CASCADE,
    section TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (trigger_id, section)
);

CREATE TABLE ctx0_spend (
    user_id UUID NOT NULL REFERENCES users (id),
    day DATE NOT NULL,
    unit TEXT NOT NULL CHECK (unit IN ('usd', 'tokens', 'commands')),
    trigger_name TEXT NOT NULL,
    amount NUMERIC NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    -- For the latest call that was refused: the least that it would cost, and its model.
    wanted NUMERIC,
    wanted_for TEXT,
    PRIMARY KEY (day, unit, user_id, trigger_name)
);
