"""agentbar beside LiteLLM, Portkey and nginx, on loopback. Linux only."""
