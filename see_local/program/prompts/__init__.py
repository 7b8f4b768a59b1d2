"""Prompts, and the messages, tools and calls that they render to."""
