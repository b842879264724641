"""Replaces old tool results with stubs: `auto` chooses when and which, and `recall` brings one back."""
