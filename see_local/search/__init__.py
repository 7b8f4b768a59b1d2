"""The search for a better program. Start at methods/see.py."""

# Raise this with any change to the requests that a search makes: old journals then can't replay.
VERSION = 11
