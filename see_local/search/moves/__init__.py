"""The ways to make new candidates."""
