"""The `repair` and `volatile_lines` settings. `repairs` chooses and applies them."""
