"""`todos`: the plan, the clients' tools that keep one, and what is said of it."""
