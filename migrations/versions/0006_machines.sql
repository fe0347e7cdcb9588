ALTER TABLE ctx0_daemons
    ADD backup_id UUID REFERENCES ctx0_daemons (id) ON DELETE SET NULL,
    ADD workspace TEXT,
    -- Its code server. A loopback host means something only on the same `machine`.
    ADD host TEXT,
    ADD port INTEGER,
    ADD machine TEXT,
    -- When it last came online, or was stopped.
    ADD since TIMESTAMPTZ NOT NULL DEFAULT now(),
    -- Its default model, and the limits that are set on it.
    ADD model TEXT,
    ADD daily_usd NUMERIC,
    ADD daily_tokens NUMERIC,
    ADD keep_events INTERVAL,
    ADD keep_polls INTERVAL;
CREATE UNIQUE INDEX idx_daemons_alias ON ctx0_daemons (alias);

ALTER TABLE ctx0_triggers
    -- Unless this is set, a trigger may move if its code names no local path.
    ADD failover BOOLEAN,
    ADD local_path TEXT,
    -- Set only while a failover has the trigger on another daemon.
    ADD home_daemon_id UUID REFERENCES ctx0_daemons (id);
