"""Text in the form in which searches compare it."""

import unicodedata

from anyascii import anyascii


def folded(text: str) -> str:
    """Return the text without case, and its Latin letters without accents, so that `zurich` finds Zürich.

    Other scripts keep their letters: spelt in Latin ones, they would match words that they have nothing to do with.
    """
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFC", text.casefold()).replace("i\u0307", "i")  # what İ becomes without its case
    return "".join(anyascii(each) if unicodedata.name(each, "").startswith("LATIN") else each for each in letters)
