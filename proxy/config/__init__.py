"""Settings: their model, where they come from, and the tenants that they describe."""
