"""Does the block help a model? An A/B through the real proxy, observe against auto. See docs/effect.md."""
