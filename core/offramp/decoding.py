"""Decodes and tidies text as people save and paste it."""

import re
import unicodedata

UNDECODABLE = "backslashreplace"
"""A byte that the encoding lacks becomes an escape such as \\x81, so that names which differ stay different."""

# A file of numbers has too few letters to tell one code page from another, so Windows' Western one stands for them all.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")
_UNSEEN = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u200b\ufeff", ""))
_FENCE = re.compile(r"^```\w*(?=\s*?$)", re.MULTILINE)


def tidy(text: str) -> str:
    """Return the text with what looks the same made the same, and with the lines of a Markdown fence emptied."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_UNSEEN)
    return _FENCE.sub("", text) if "```" in text else text


def folded(text: str) -> str:
    """Return a name in a form that compares equal whatever its case, or the width of its letters."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def encoding_of(content: bytes, max_bytes: int) -> str:
    """Return the encoding that the first `max_bytes` of a file are in."""
    import chardet  # noqa: PLC0415

    return chardet.detect(content, max_bytes=max_bytes, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def text_of(content: bytes) -> str:
    """Decode and tidy a whole file."""
    return tidy(content.decode(encoding_of(content, len(content) + 1), UNDECODABLE))
