"""The steps that the commands which change settings share.

An edit reads the stored settings, changes them, previews the effect, asks if it would do harm, writes, and prints what
placement made of the write. The write carries the etag that was read, so it never overwrites another operator's change.
"""
