"""Writing a function once and compiling it for both devices."""
