"""`flow`: how far a configured procedure has come, and what is said of it."""
