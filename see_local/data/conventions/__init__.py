"""How other tools lay out their rows, and what we make of each layout."""
