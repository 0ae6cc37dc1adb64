"""Reading text as people save it, and writing amounts as they read them."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)
# With Shift-JIS or GBK among these, some short Windows-1252 files would be taken for them: "águila" as "疊uila".
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def decode(content: bytes, source: Path | None = None) -> str:
    """Return a file's text, without DOS's end-of-file mark. A warning names the `source` if it is not Unicode."""
    import chardet

    found = chardet.detect(content.rstrip(b"\x1a"), max_bytes=sys.maxsize, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"  # none for a binary file, which its reader then refuses
    # Escapes keep two names apart where replacement characters would merge them.
    text = content.decode(encoding, errors="backslashreplace").rstrip("\x1a")
    if source and encoding == "Windows-1252" and not content.isascii():
        _warn_of_code_page(source, next((line for line in text.splitlines() if not line.isascii()), ""))
    return text


@cache
def _warn_of_code_page(source: Path, line: str) -> None:
    message = "%s is not UTF-8, so it is read as Windows-1252, as in %r. If that is garbled, save it as UTF-8."
    log.warning(message, source, line[-100:])


def plain_name(name: str) -> str:
    """What "Iso-Frob", "iso_frob" and "Iso Frob" have in common."""
    return "".join(letter for letter in name.lower() if letter not in "-_ ")


def elided(text: str, longest: int) -> str:
    """Its middle is left out, since names and paths may differ at either end."""
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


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
