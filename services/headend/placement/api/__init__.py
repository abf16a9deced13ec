"""Placement's answers to an operator's questions. None of them changes anything."""
