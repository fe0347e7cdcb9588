-- Counts that were only in a poll's log and summary.
ALTER TABLE ctx0_trigger_polls
    ADD COLUMN filtered_count INTEGER NOT NULL DEFAULT 0,
    ADD COLUMN duplicate_count INTEGER NOT NULL DEFAULT 0;

-- A script can log any text, so only a number that fits the column is converted.
CREATE FUNCTION ctx0_extract_count(message TEXT, pattern TEXT) RETURNS INTEGER LANGUAGE sql AS $$
    SELECT coalesce(replace(substring(message FROM pattern), ',', '')::integer, 0)
$$;
UPDATE ctx0_trigger_polls
SET filtered_count = ctx0_extract_count(log, 'The filters dropped ([0-9]{1,3}(?:,[0-9]{3}){0,2}) event'),
    duplicate_count = ctx0_extract_count(summary, '\(([0-9]{1,3}(?:,[0-9]{3}){0,2}) already seen\)')
WHERE strpos(log, 'The filters dropped ') > 0 OR strpos(summary, ' already seen)') > 0;
DROP FUNCTION ctx0_extract_count;

-- The class of a failed proxy call, which was inferred from its message.
ALTER TABLE ctx0_poll_tokens ADD COLUMN last_failure JSONB;
