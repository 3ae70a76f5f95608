"""Text as people save and type it."""

import codecs
import unicodedata


def decode(content: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark. Raises UnicodeDecodeError."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    if b"\0" in content[:2]:
        return content.decode("utf-16-be" if content[0] == 0 else "utf-16-le")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252")


def tidy(text: str) -> str:
    """Without stray spaces or invisible marks, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "").split())


def fold(name: object) -> str:
    """The form in which names are compared, so that letter case and spacing do not count."""
    return tidy(str(name)).casefold()
