"""What each provider needs of us, as data, and the decisions that follow from it."""
