"""How good the prompts are."""
