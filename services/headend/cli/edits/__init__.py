"""The steps that the commands which change settings share: editing, asking, saving, and telling what followed."""
