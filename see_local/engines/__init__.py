"""What runs a model. Start at protocol.py."""
