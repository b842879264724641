"""A SIMULATED provider, for tests, `demo` and `replay`. No model runs here, and its token counts are estimates.

It shares no code with the dialects, so that it can catch their mistakes.
"""
