"""Streams from a CSV sheet of cameras or an M3U playlist of channels."""

from headend.clusterfile.sheets.entries import Sheet
from headend.clusterfile.sheets.merging import Imported, merge
from headend.clusterfile.sheets.reading import parse_sheet, read_sheet

__all__ = ["Imported", "Sheet", "merge", "parse_sheet", "read_sheet"]
