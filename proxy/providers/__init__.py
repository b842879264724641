"""What each provider needs of us, as data, and what its refusals have taught us."""
