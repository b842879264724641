"""The admin API, the dashboard, health and metrics."""
