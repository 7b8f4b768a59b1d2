"""From messages to token ids and back: chat templates, token counts and grammars."""
