CREATE INDEX idx_sessions_user ON ctx0_sessions (user_id, started_at);
