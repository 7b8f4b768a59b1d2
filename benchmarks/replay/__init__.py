"""Compares rules for racing and picking on recorded results, over many seeds and with no model."""
