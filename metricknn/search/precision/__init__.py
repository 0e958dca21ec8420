"""Low precision proposes: the formats, how rows are rounded to them, and what a rounded total proves."""
