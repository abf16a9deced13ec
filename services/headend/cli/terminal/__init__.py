"""Printing, asking and showing progress."""
