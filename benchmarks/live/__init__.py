"""Real coding agents repair a small project under `agentbar run`. Only the model is scripted."""
