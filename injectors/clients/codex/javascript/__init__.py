"""Reads the JavaScript of Codex's scripts. Nothing is run.

`reader` tells which calls a script surely made and what it printed, and gives up on any that is not plain.
`reach` tells which calls it may make.
"""
