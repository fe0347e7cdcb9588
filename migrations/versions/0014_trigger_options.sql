-- The options that have no column of their own, by name. One that has its default is left out.
ALTER TABLE ctx0_triggers ADD COLUMN options JSONB NOT NULL DEFAULT '{}';

-- These were settings of agent files alone, and are now options of every trigger.
UPDATE ctx0_triggers SET
    confirm_tools = confirm_tools || coalesce(agent_file->'confirm', '[]'),
    options = jsonb_strip_nulls(jsonb_build_object(
        -- In an agent file, auto_approve overrides confirm.
        'strict_confirm', CASE WHEN confirm_tools = '[]' THEN false END,
        'history', CASE agent_file->>'history' WHEN '10' THEN 'low' WHEN '50' THEN 'medium' WHEN '200' THEN 'high' END,
        'temperature', agent_file->'temperature',
        'max_output_tokens', agent_file->'max_output_tokens',
        'max_cost_usd', agent_file->'max_cost_usd',
        'loop_detection', nullif(agent_file->'loop_detection', 'true'),
        'custom_tools', nullif(agent_file->'custom_tools', '[]'),
        'mcp_configs', nullif(agent_file->'mcp', '[]'),
        'skills', nullif(agent_file->'skills', '[]'),
        'agents', nullif(agent_file->'agents', '[]'))),
    agent_file = agent_file - ARRAY[
        'confirm', 'history', 'temperature', 'max_output_tokens', 'max_cost_usd', 'loop_detection',
        'custom_tools', 'mcp', 'skills', 'agents']
WHERE jsonb_typeof(agent_file) = 'object';
