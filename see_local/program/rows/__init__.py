"""How a record, which may be a chat, becomes the row that a prompt is shown."""
