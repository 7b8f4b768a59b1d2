"""How a model writes prompts: meta-prompts, proposers and screening."""
