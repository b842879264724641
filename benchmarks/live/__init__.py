"""Real coding agents repair a small project under `agentbar run`. The model is a script; tools and histories are theirs."""
