"""Export tables of an inventory, and the writers of each file format."""
