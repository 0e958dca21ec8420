"""What each distance is, and how a user names and sets one."""
