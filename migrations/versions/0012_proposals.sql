-- The tools that the trigger names, which its token may run although they are not read-only, except in a dry run.
ALTER TABLE ctx0_poll_tokens
    ADD COLUMN named_tools TEXT[] NOT NULL DEFAULT '{}',
    ADD COLUMN is_dry_run BOOLEAN NOT NULL DEFAULT true;

-- Only a unit's first letter was read, so `500ms` ran as 500 minutes. A stored value keeps the interval
-- that it has been running at, in a spelling that still means that.
CREATE FUNCTION ctx0_normalize_duration(value TEXT) RETURNS TEXT LANGUAGE sql AS $$
    SELECT CASE WHEN value ~* '(\d|\m)([smhd]|(sec|second|min|minute|hr|hour|day)s?)\s*$' THEN value
        ELSE regexp_replace(value, '^(\s*(?:@every\s+)?\d*\s*[smhd])[a-z]+\s*$', '\1', 'i') END
$$;
UPDATE ctx0_triggers
SET cron_expression = ctx0_normalize_duration(cron_expression), digest = ctx0_normalize_duration(digest)
WHERE cron_expression <> ctx0_normalize_duration(cron_expression) OR digest <> ctx0_normalize_duration(digest);
UPDATE ctx0_schedules SET cron_expression = ctx0_normalize_duration(cron_expression)
WHERE cron_expression <> ctx0_normalize_duration(cron_expression);
DROP FUNCTION ctx0_normalize_duration;
