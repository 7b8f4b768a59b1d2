"""The search for a better program. Start at methods/see.py."""
