"""Reading text as people save it, and writing amounts as they read them."""

import codecs
from collections import Counter
from collections.abc import Iterable


def decode(content: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark; failing those, the Windows code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def plain_name(name: str) -> str:
    """What "Iso-Frob", "iso_frob" and "Iso Frob" have in common."""
    return "".join(letter for letter in name.lower() if letter not in "-_ ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{number:,} {word}" for word, number in Counter(words).items())


def size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.3g} MB"


def duration(seconds: float) -> str:
    for unit, length, most in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if seconds < most * length:
            return f"{seconds / length:.{1 if unit == 'h' else 0}f} {unit}"
    return f"{seconds / 86400:,.1f} days"
