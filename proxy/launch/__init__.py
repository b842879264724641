"""`agentbar run`. Three processes stand beside the command, and none outlives it.

launcher   The one that the shell knows. It passes signals on, and ends as the command did.
witness    In the same process group. It tells which signals the command got too, and kills it if the launcher dies.
companion  The proxy, in a session of its own, so that Ctrl-C and Ctrl-Z neither cut a reply nor lock the store.
"""
