ALTER TABLE ctx0_triggers ADD COLUMN confirm_tools JSONB NOT NULL DEFAULT '[]';

ALTER TABLE ctx0_trigger_events
    -- For a test: whether tools with side effects are simulated, and the origin of the event that it imitates.
    ADD COLUMN is_simulated BOOLEAN NOT NULL DEFAULT false,
    ADD COLUMN sample_origin TEXT,
    -- What first gave its agent outside content, besides the event itself, and what first gave it local data.
    ADD COLUMN outside_source TEXT,
    ADD COLUMN local_source TEXT;

-- Any other origin is untrusted whatever its agent has read.
UPDATE ctx0_trigger_events e SET outside_source = calls.outside_source, local_source = calls.local_source
FROM (
    SELECT event_id, min(tool) FILTER (WHERE tool NOT IN ('file_read', 'file_glob')) AS outside_source,
           min(tool) FILTER (WHERE tool <> 'http_request') AS local_source
    FROM ctx0_tool_calls
    WHERE status = 'finished' AND tool NOT IN (
        'file_write', 'file_append', 'file_edit', 'file_move', 'file_delete', 'memory_save', 'memory_append',
        'ask_user', 'notify', 'improvement_note', 'search_tools', 'skill_use')
    GROUP BY event_id
) AS calls
WHERE e.id = calls.event_id AND e.origin IN ('manual', 'schedule', 'call');

ALTER TABLE ctx0_tool_calls DROP CONSTRAINT ctx0_tool_calls_status_check, ADD CONSTRAINT ctx0_tool_calls_status_check
    CHECK (status IN ('asked', 'approved', 'denied', 'expired', 'started', 'finished', 'simulated'));

-- Whether its writer had read local data, which the section's name could then hold.
ALTER TABLE ctx0_memory ADD COLUMN has_local_data BOOLEAN NOT NULL DEFAULT false;

-- One change that an agent made to a file. Ids are UUIDv7, and give the order.
CREATE TABLE ctx0_file_changes (
    id UUID PRIMARY KEY,
    user_id UUID NOT NULL REFERENCES users (id),
    event_id UUID NOT NULL REFERENCES ctx0_trigger_events (id) ON DELETE CASCADE,
    daemon_id UUID NOT NULL REFERENCES ctx0_daemons (id),
    kind TEXT NOT NULL CHECK (kind IN ('replace', 'append', 'move')),
    -- Bytes, since a name need not be text. `source` is where a move took the file from.
    path BYTEA NOT NULL,
    source BYTEA,
    -- Each is {size, mtime_ns}, or NULL where there was no file.
    before BIGINT[],
    after BIGINT[],
    -- For a replace: the previous content and mode. The content is NULL if it was over the limit.
    content BYTEA,
    mode INTEGER,
    -- For an append: the SHA-256 of the appended bytes.
    digest BYTEA,
    is_undone BOOLEAN NOT NULL DEFAULT false
);
CREATE INDEX idx_file_changes_event ON ctx0_file_changes (event_id);
CREATE INDEX idx_file_changes_path ON ctx0_file_changes USING hash (path);
ALTER TABLE ctx0_file_changes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON ctx0_file_changes USING (user_id = ctx0_user());
