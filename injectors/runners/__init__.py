"""Test, lint, type-check and build commands: which a script runs, how each ended, and which covers which."""
