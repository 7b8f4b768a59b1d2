"""How the answer is found in a reply, and when it counts."""
