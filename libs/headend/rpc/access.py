"""Keeps the released name of `headend.access.rules` importable."""

from headend.access.rules import *  # noqa: F403
