-- The first of the current series of offers. It has no meaning while offered_at is NULL.
ALTER TABLE ctx0_trigger_events ADD COLUMN first_offered_at TIMESTAMPTZ;
