"""Recorded conversations, run through the real proxy against a simulated cache."""
