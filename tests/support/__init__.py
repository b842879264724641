"""What the tests share: an in-process proxy, scripted agents, and real servers."""
