ALTER TABLE ctx0_schema_version ENABLE ROW LEVEL SECURITY;

-- A script or a command now moves to another daemon only with `failover`.
ALTER TABLE ctx0_triggers DROP COLUMN local_path;

-- `provisional`: a command recorded the workspace, and no daemon has run in it.
-- `restored`: the rows come from a backup, so the workspace may be a copy even at the same path.
ALTER TABLE ctx0_daemons ADD workspace_status TEXT NOT NULL DEFAULT 'provisional'
    CHECK (workspace_status IN ('provisional', 'confirmed', 'restored'));
UPDATE ctx0_daemons SET workspace_status = 'confirmed' WHERE workspace IS NOT NULL;
UPDATE ctx0_daemons d SET workspace = (
    SELECT cwd FROM ctx0_triggers WHERE target_daemon_id = d.id AND cwd IS NOT NULL
    GROUP BY cwd ORDER BY count(agent_file) DESC, count(*) DESC, cwd LIMIT 1)
WHERE workspace IS NULL;

-- The stored form of a path, as in bot0_dagster.domain.stored_paths.
CREATE FUNCTION ctx0_encode_path(path TEXT, workspace TEXT) RETURNS TEXT LANGUAGE sql AS $$
    SELECT CASE WHEN path = workspace OR starts_with(path, workspace || '/')
                THEN '{workspace}' || substr(path, length(workspace) + 1) ELSE path END
$$;
CREATE FUNCTION ctx0_encode_paths(paths JSONB, workspace TEXT) RETURNS JSONB LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(ctx0_encode_path(path, workspace) ORDER BY index), '[]')
    FROM jsonb_array_elements_text(paths) WITH ORDINALITY AS elements (path, index)
$$;

UPDATE ctx0_triggers t SET
    cwd = ctx0_encode_path(cwd, workspace),
    paths = ctx0_encode_paths(paths, workspace),
    read_only_paths = ctx0_encode_paths(read_only_paths, workspace),
    watch_paths = ctx0_encode_paths(watch_paths, workspace),
    detector = detector || jsonb_strip_nulls(jsonb_build_object(
        'url', ctx0_encode_paths(detector->'url', workspace),
        'login', ctx0_encode_path(detector->>'login', workspace))),
    agent_file = agent_file || jsonb_build_object(
        'path', ctx0_encode_path(
            agent_file->>'path', (SELECT workspace FROM ctx0_daemons WHERE id = t.source_daemon_id)),
        'aliases', (SELECT coalesce(jsonb_object_agg(key, ctx0_encode_path(value, workspace)), '{}')
                    FROM jsonb_each_text(agent_file->'aliases')))
FROM ctx0_daemons d WHERE d.id = t.target_daemon_id;

UPDATE ctx0_watched_files f SET path = convert_to('{workspace}', 'UTF8') || substr(path, length(root) + 1)
FROM ctx0_triggers t JOIN ctx0_daemons d ON d.id = t.target_daemon_id, convert_to(d.workspace, 'UTF8') AS root
WHERE t.id = f.trigger_id AND substr(path, 1, length(root) + 1) = root || '/'::bytea;

DROP FUNCTION ctx0_encode_paths, ctx0_encode_path;
