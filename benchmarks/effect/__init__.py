"""Do the block and the guards help a model finish tasks? Whole episodes, scored by code. See docs/effect.md."""
