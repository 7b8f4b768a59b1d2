"""The conventions of other tools. Each is read as its author meant it, or is named in a message."""
