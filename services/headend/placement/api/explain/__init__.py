"""Explains why each role of a stream is where it is, or why it has no place.

`explanation` asks the planner for every streamer's verdict on each role and sums them up in a sentence. `details` adds
the numbers and words to one verdict. `labels` warns of required labels that nothing has, which are often typing errors.

The verdicts come from the rules by which the planner decides, and explaining never changes the planner.
"""
