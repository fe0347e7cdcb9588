ALTER TABLE ctx0_triggers
    -- The file that defines the trigger, and what only a file can say.
    ADD COLUMN agent_file JSONB,
    ADD COLUMN file_error TEXT,
    ADD COLUMN read_only_paths JSONB NOT NULL DEFAULT '[]',
    ADD COLUMN watch_paths JSONB NOT NULL DEFAULT '[]',
    ADD COLUMN watch_events JSONB NOT NULL DEFAULT '["created", "modified", "deleted", "moved"]',
    ADD COLUMN watch_include JSONB NOT NULL DEFAULT '[]',
    ADD COLUMN watch_exclude JSONB NOT NULL DEFAULT '[]',
    ADD COLUMN watch_recursive BOOLEAN NOT NULL DEFAULT true,
    ADD COLUMN debounce_seconds DOUBLE PRECISION NOT NULL DEFAULT 0.5,
    ADD COLUMN max_wait_seconds DOUBLE PRECISION;

ALTER TABLE ctx0_trigger_events
    ADD COLUMN origin TEXT NOT NULL DEFAULT 'found'
        CHECK (origin IN ('found', 'digest', 'schedule', 'test', 'manual', 'call', 'chat')),
    -- How many responses in a row led to this event.
    ADD COLUMN depth INTEGER NOT NULL DEFAULT 0;

-- A watch's checkpoint: each file as it was when last accounted for.
CREATE TABLE ctx0_watched_files (
    trigger_id UUID NOT NULL REFERENCES ctx0_triggers (id) ON DELETE CASCADE,
    -- Bytes, since a name need not be text.
    path BYTEA NOT NULL,
    size BIGINT NOT NULL,
    mtime_ns BIGINT NOT NULL,
    inode BIGINT NOT NULL,
    device BIGINT NOT NULL,
    PRIMARY KEY (trigger_id, path)
);
ALTER TABLE ctx0_watched_files ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON ctx0_watched_files USING (EXISTS (SELECT FROM ctx0_triggers WHERE id = trigger_id));
