"""Engines that wrap another engine."""
