-- The options of a built-in detector, which a trigger has in place of a script.
ALTER TABLE ctx0_triggers ADD COLUMN detector JSONB;

-- Data URLs, by name.
ALTER TABLE ctx0_trigger_events ADD COLUMN images JSON;
