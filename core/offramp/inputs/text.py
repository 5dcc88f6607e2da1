"""Text as people paste it."""

import json
import re
import unicodedata

_UNSEEN = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u200b\ufeff", ""))
_FENCE = re.compile(r"^```\w*(?=\s*?$)", re.MULTILINE)


def tidy(text: str) -> str:
    """What looks the same becomes the same, and the lines of a Markdown fence become empty."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_UNSEEN)
    return _FENCE.sub("", text) if "```" in text else text


def folded(text: str) -> str:
    """For comparing names, whatever their case or the width of their letters."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def text_of(content: bytes, errors: str = "strict") -> str:
    """From any encoding that JSON may have."""
    return tidy(content.decode(json.detect_encoding(content), errors))
