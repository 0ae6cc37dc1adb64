"""How settings and numbers read in tables, figures and sentences."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from harness.recipe.report_settings import COMPONENTS
from harness.recipe.schema import START
from harness.reporting.paths import without_folders
from harness.utils.text import elided

BASELINE = "Baseline"
BEST_OF_SWEEP = "†"
READ_HIDDEN_LABELS = "‡"
MISSING = "–"
TICK = "✓"

_SETTING_NAMES = {
    "dataset": "data set",
    "backbone.name": "backbone",
    "backbone.weights": "backbone weights",
    "evaluate.k": "scored with K",
    "evaluate.every": "scored every",
    "method.k": "trained with K",
}
_LONGEST_VALUE = 60
# Unicode's embeddings, overrides and isolates, which would turn round whatever follows a user's text.
_DIRECTION_CONTROLS = dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)])
# Scores are far coarser than this many decimals, and their arithmetic's errors far finer.
_TRUSTED_DECIMALS = 9


def setting_name(key: str) -> str:
    if key.startswith(START):
        return f"first stage's {setting_name(key.removeprefix(START))}"
    return _SETTING_NAMES.get(key) or (key.partition(".")[2] or key).replace("_", " ").replace(".", " ")


def setting_value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    text = "default" if value is None else f"{value:.10g}" if isinstance(value, float) else without_folders(str(value))
    return elided(text, _LONGEST_VALUE)


def describe(place: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> str:
    """Such as "CUB, SimGCD, batch size 32". A setting that is left unset goes unsaid."""
    return ", ".join(
        value if key in COMPONENTS else f"{setting_name(key)} {setting_value(value)}"
        for key, value in dict(place).items()
        if value is not None
    )


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(dict.fromkeys(items))
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    separator, last = ("; ", "; and ") if any("," in word for word in words) else (", ", " and ")
    return last.join(filter(None, (separator.join(words[:-1]), *words[-1:])))


def printable(text: str) -> str:
    """One line, without the control characters that steer terminals, reverse text and break XML."""
    if text.isprintable():
        return text
    text = text.translate(_DIRECTION_CONTROLS)
    return "".join(" " if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter for letter in text)


def rounded(number: float, style: str = ".1f") -> str:
    """Equal scores read the same, whichever way the arithmetic that led to them erred."""
    return format(round(number, _TRUSTED_DECIMALS) + 0.0, style).replace("-", "−")


def signed(number: float) -> str:
    """One decimal, or two where one would show a small difference as none."""
    size = abs(round(number, _TRUSTED_DECIMALS))
    return rounded(number, "+.2f" if size < 0.05 else "+.1f") if size else "0.0"


def p_value(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
