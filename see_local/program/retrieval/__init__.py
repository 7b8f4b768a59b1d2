"""The bank of labelled rows: it finds a row's neighbours, and classifies it with no language model."""
