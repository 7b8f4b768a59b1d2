"""The kinds of program. A stored program names its kind, which is a module here."""
