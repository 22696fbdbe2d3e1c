"""What `edge plane mcp` offers an agent. docs/agents.md is its manual."""
