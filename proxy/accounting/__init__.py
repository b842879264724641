"""What the cache did, what it cost, and why it missed."""
