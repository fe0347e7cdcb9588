-- Why an agent file last failed to load. A file that has never loaded has no trigger row to hold that.
CREATE TABLE ctx0_agent_file_errors (
    daemon_id UUID NOT NULL REFERENCES ctx0_daemons (id) ON DELETE CASCADE,
    file_name TEXT NOT NULL,
    user_id UUID NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    error TEXT NOT NULL,
    PRIMARY KEY (daemon_id, file_name)
);
ALTER TABLE ctx0_agent_file_errors ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON ctx0_agent_file_errors USING (user_id = ctx0_user());

-- These errors were kept only as notifications, which name no daemon. Each daemon deletes the stale ones.
INSERT INTO ctx0_agent_file_errors (daemon_id, file_name, user_id, error)
SELECT DISTINCT ON (d.id, n.title) d.id, regexp_replace(n.title, ' was not loaded$', ''), n.user_id, n.body
FROM ctx0_notifications n JOIN ctx0_daemons d USING (user_id)
WHERE n.trigger_id IS NULL AND n.title ~ '\.[mM][dD] was not loaded$'
ORDER BY d.id, n.title, n.id DESC;

-- A second id in a webhook's URL, which is the same in every clone of the workspace. The row's id works too.
ALTER TABLE ctx0_triggers ADD COLUMN hook_id UUID UNIQUE;
