"""Agent files: Markdown with YAML frontmatter, in a superset of Agentmd's format."""
