"""The kinds of program. A stored program names its kind, which is in `base` or is a module here."""
