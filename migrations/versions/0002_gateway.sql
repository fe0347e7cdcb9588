ALTER TABLE users
    -- Apprise URLs. The operator, whose name is 'local', has BOT0_NOTIFY instead.
    ADD COLUMN notify TEXT NOT NULL DEFAULT '',
    -- Who the user is to Composio, if not their id.
    ADD COLUMN composio_user_id TEXT;
UPDATE users SET composio_user_id = 'default' WHERE name = 'local';

ALTER TABLE ctx0_triggers
    ALTER COLUMN detection_script SET DEFAULT '',
    ALTER COLUMN cron_expression SET DEFAULT '',
    ALTER COLUMN composio_slug SET DEFAULT '',
    ALTER COLUMN composio_config SET DEFAULT '{}',
    ADD COLUMN composio_account_id TEXT,
    ADD COLUMN webhook_scheme TEXT,
    -- The names of variables. With none, bot0 makes the secret, and keeps the one before for a while.
    ADD COLUMN webhook_secret_env JSONB NOT NULL DEFAULT '[]',
    ADD COLUMN webhook_secret TEXT,
    ADD COLUMN previous_secret TEXT,
    ADD COLUMN previous_secret_expires_at TIMESTAMPTZ,
    ADD COLUMN payload_filter TEXT NOT NULL DEFAULT '',
    ADD COLUMN filtered_count BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN duplicate_count BIGINT NOT NULL DEFAULT 0;
UPDATE ctx0_triggers SET composio_slug = '', composio_config = '{}' WHERE composio_slug IS NULL;
CREATE INDEX idx_triggers_composio ON ctx0_triggers (composio_trigger_id) WHERE composio_trigger_id IS NOT NULL;

-- The trigger instances that bot0 has at Composio. A row outlives its triggers until Composio has deleted it.
CREATE TABLE ctx0_composio_instances (
    id TEXT PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    -- A V1 payload names its instance by this.
    uuid TEXT,
    account_id TEXT
);

CREATE TABLE ctx0_composio_subscription (id TEXT PRIMARY KEY, url TEXT NOT NULL, secret TEXT);

CREATE TABLE ctx0_api_tokens (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id UUID NOT NULL REFERENCES users (id),
    digest TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    last_used_at TIMESTAMPTZ
);

-- A row lasts as long as one run of a script, so it need not outlive a crash.
CREATE UNLOGGED TABLE ctx0_poll_tokens (
    digest TEXT PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    expires_at TIMESTAMPTZ NOT NULL,
    successes INTEGER NOT NULL DEFAULT 0,
    refusals TEXT[] NOT NULL DEFAULT '{}',
    failures TEXT[] NOT NULL DEFAULT '{}'
);

-- The tables' owner, as whom daemons run, passes these policies. The API's role does not.
CREATE FUNCTION ctx0_user() RETURNS UUID LANGUAGE sql STABLE
    AS $$ SELECT nullif(current_setting('bot0.user_id', true), '')::uuid $$;

DO $$
DECLARE name TEXT;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'ctx0_schedules', 'ctx0_triggers', 'ctx0_trigger_polls', 'ctx0_trigger_events', 'ctx0_sessions',
        'ctx0_notifications', 'ctx0_tool_calls', 'ctx0_memory', 'ctx0_spend', 'ctx0_composio_instances',
        'ctx0_api_tokens', 'ctx0_poll_tokens'
    ] LOOP
        EXECUTE 'ALTER TABLE ' || name || ' ENABLE ROW LEVEL SECURITY';
        EXECUTE 'CREATE POLICY own ON ' || name || ' USING (user_id = ctx0_user())';
    END LOOP;
END $$;

ALTER TABLE ctx0_seen_ids ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON ctx0_seen_ids USING (EXISTS (SELECT FROM ctx0_triggers WHERE id = trigger_id));
ALTER TABLE users ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON users FOR SELECT USING (id = ctx0_user());
ALTER TABLE ctx0_daemons ENABLE ROW LEVEL SECURITY;
CREATE POLICY shared ON ctx0_daemons FOR SELECT USING (ctx0_user() IS NOT NULL);
ALTER TABLE ctx0_composio_subscription ENABLE ROW LEVEL SECURITY;
