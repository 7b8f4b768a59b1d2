"""The other optimizers that see-local is compared with."""
