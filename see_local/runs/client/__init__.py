"""The code of `export --format python`. These modules and the few that they import are joined into one file.

see-local itself never runs them, and they may import only what `python_export.py` joins with them.
"""
