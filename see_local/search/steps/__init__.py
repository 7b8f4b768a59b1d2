"""The steps that a method's phases are made of."""
