"""Imports streams from a CSV sheet of cameras or an M3U playlist of channels.

`reading` decodes the file, and `table` or `playlist` turns it into entries, which `fallbacks` may join. `naming`
matches each entry that has no name with an existing stream, or generates a name. `merging` applies each entry to its
stream.

Invariants:

- Importing a file again changes nothing, in whatever order its entries are, unless they are joined as fallbacks.
- A setting that an entry does not give keeps its value, and no stream is deleted.
- An invalid entry is reported with its row or line, and does not affect the others.
"""

from headend.clusterfile.sheets.entries import Sheet
from headend.clusterfile.sheets.fallbacks import fallback_advice, with_fallbacks
from headend.clusterfile.sheets.merging import Imported, merge
from headend.clusterfile.sheets.reading import parse_sheet, read_sheet

__all__ = ["Imported", "Sheet", "fallback_advice", "merge", "parse_sheet", "read_sheet", "with_fallbacks"]
