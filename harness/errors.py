"""Bad input, described so that the person who wrote it can mend it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Origin:
    """Where a value was written: a file and line, or the command line."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Problem:
    """One mistake, with its place and likely fix where they are known."""

    message: str
    fix: str = ""
    key: str = ""
    origin: Origin | None = None

    def __str__(self) -> str:
        text = ": ".join(str(part) for part in (self.origin, self.key, self.message) if part)
        return f"{text}\n    {self.fix}" if self.fix else text


class InputError(ValueError):
    """Bad input found before any training. `problems` holds every mistake."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Note an InputError's problems and go on, so that the user hears of them all at once."""
    try:
        yield
    except InputError as error:
        problems += error.problems


def suggest(word: str, choices: Iterable[str]) -> str:
    """The likely fix for a misspelt `word`: the nearest choice, or else all of them."""
    options = sorted(choices)
    nearest = get_close_matches(word.lower(), options, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(options)}."
