"""Maps from raw rows to the space in which distances are taken."""
