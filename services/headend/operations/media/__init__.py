"""Analysing, encoding and publishing media with ffmpeg."""
