"""Holds the placement rules, as functions of a stream and a streamer. They change no layout.

`demands` says which roles a stream calls for. A streamer may take one if it passes `fit`, which ignores load and
connection, and then `load`, which checks them. `ranking` orders those that pass, and `zones` says which roles keep
apart. `remnants` gives a role to an archive that lies on a streamer with no counted role of its stream.

Checks run in the order of `Reason`, and the first that fails is the streamer's reason. Deciding and explaining call the
same functions, so they cannot disagree.
"""
