"""Fits the parts of a program that are not searched, and audits labels. None of this ships."""
