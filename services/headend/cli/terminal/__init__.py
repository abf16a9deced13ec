"""Printing, asking for confirmation and showing progress.

Text from users and servers passes through `output.printable`, so it cannot break a line or control the terminal. Only
results go to standard output, so that they can be piped.
"""
