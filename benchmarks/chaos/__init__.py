"""Two replicas on Redis under kills, reloads and pauses, judged by what reaches the upstream."""
