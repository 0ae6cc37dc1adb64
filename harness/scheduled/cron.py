"""Cron expressions: checking one, and saying it in each scheduler's terms."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, pairwise, takewhile

from cronsim import CronSim, CronSimError

from harness.errors import InputError, Problem, collecting, suggest

_EXAMPLE = 'Write minute, hour, day of month, month and day of week, in quotes: "0 2 * * *" is 02:00 every day.'
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class _Field:
    title: str
    attribute: str
    low: int
    high: int
    names: str = ""

    @property
    def everything(self) -> tuple[int, ...]:
        return tuple(range(self.low, self.high + 1))

    def read(self, text: str) -> tuple[int, ...]:
        """The library takes more than schedulers do: L and # for days, and a step longer than the field."""
        most = len(self.everything)
        with suppress(CronSimError, ValueError):
            if not re.search(r"#|(?<!ju)l|/\d*/", text) and all(int(n) <= most for n in re.findall(r"/(\d+)", text)):
                word = _with_sundays(text) if self is _WEEKDAY else text
                alone = CronSim(" ".join(word if field is self else "*" for field in _FIELDS), datetime.min)
                return tuple(sorted({n % 7 if self is _WEEKDAY else n for n in getattr(alone, self.attribute)}))
        fix = f"Use {self.low} to {self.high}{self.names}: alone, in a list, or in a rising range such as 1-5."
        fix += f" A step, as in */2, is from 1 to {most}."
        raise InputError(Problem(f"the {self.title} cannot be '{text}'", fix, "--cron"))

    def write(self, values: tuple[int, ...], dash: str = "-", style: str = "d") -> str:
        if values == self.everything:
            return "*"
        runs = [[value for _, value in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0])]
        return ",".join(dash.join(format(end, style) for end in sorted({run[0], run[-1]})) for run in runs)


def _with_sundays(text: str) -> str:
    """A range such as fri-sun ends on day 7, and an open step such as 1/2 ends on Saturday."""
    text = re.sub(r"\b(?!(?:0+|sun)-)(\w+)-(?:0+|sun)\b", r"\1-7", text)
    return re.sub(r"(?<![\w-])(?!0*7/)(\w+)/", r"\1-6/", text)


_MINUTE, _HOUR = _Field("minute", "minutes", 0, 59), _Field("hour", "hours", 0, 23)
_DAY, _MONTH = _Field("day of month", "days", 1, 31), _Field("month", "months", 1, 12, " or jan to dec")
_WEEKDAY = _Field("day of week", "weekdays", 0, 6, " or sun to sat")
_FIELDS = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)


@dataclass(frozen=True)
class Cron:
    """Each field's values, in order; Sunday is 0. Where both kinds of day are restricted, either is enough."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]

    @classmethod
    def parse(cls, expression: str) -> "Cron":
        text = expression.strip().lower()
        if text.startswith("@") and text not in _SHORTHANDS:
            raise InputError(Problem(f"'{expression}' is not a schedule", suggest(text, _SHORTHANDS), "--cron"))
        words = _SHORTHANDS.get(text, text).split()
        if len(words) != len(_FIELDS):
            raise InputError(Problem(f"needs 5 fields, and '{expression}' has {len(words)}", _EXAMPLE, "--cron"))
        problems: list[Problem] = []
        values = []
        for field, word in zip(_FIELDS, words, strict=True):
            with collecting(problems):
                values.append(field.read(word))
        if problems:
            raise InputError(*problems)
        minutes, hours, days, months, weekdays = values
        if not {words[2], words[4]} & {"*", "*/1"}:
            if "*" in words[2] + words[4]:
                fix = "Write the * as a range, such as 1-31/2, to mean either kind of day."
                message = "schedulers disagree on a step over * beside the other kind of day"
                raise InputError(Problem(message, fix, "--cron"))
            if days == _DAY.everything or weekdays == _WEEKDAY.everything:
                days, weekdays = _DAY.everything, _WEEKDAY.everything
        if all(days[0] > calendar.monthrange(_LEAP_YEAR, month)[1] for month in months):
            if weekdays == _WEEKDAY.everything:
                raise InputError(Problem(f"'{expression}' never comes: no such month has that day", key="--cron"))
            days = _DAY.everything
        return cls(minutes, hours, days, months, weekdays)

    def __str__(self) -> str:
        """In the numbers, lists and ranges that cron, GitHub and Kubernetes all read alike."""
        values = (self.minutes, self.hours, self.days, self.months, self.weekdays)
        return " ".join(field.write(own) for field, own in zip(_FIELDS, values, strict=True))

    @property
    def on_calendar(self) -> list[str]:
        """For systemd, where one line needs both kinds of day to match, and a timer may have several lines."""
        month, day = _MONTH.write(self.months, "..", "02"), _DAY.write(self.days, "..", "02")
        clock = f"{_HOUR.write(self.hours, '..', '02')}:{_MINUTE.write(self.minutes, '..', '02')}:00"
        by_date = [f"*-{month}-{day} {clock}"]
        if self.weekdays == _WEEKDAY.everything:
            return by_date
        names = ",".join(_WEEKDAYS[weekday] for weekday in self.weekdays)
        return by_date * (day != "*") + [f"{names} *-{month}-* {clock}"]

    @property
    def least_minutes_apart(self) -> int:
        """Among the minutes of an hour, and round to the next."""
        following = (*self.minutes[1:], self.minutes[0] + 60)
        return min(later - minute for minute, later in zip(self.minutes, following, strict=True))

    @property
    def most_days_apart(self) -> int:
        """Over nine years, which hold two leap days."""
        midnights = CronSim(str(replace(self, minutes=(0,), hours=(0,))), datetime(_LEAP_YEAR, 1, 1))
        days = takewhile(lambda day: day.year < _LEAP_YEAR + 9, midnights)
        return max((later - day).days for day, later in pairwise(days))

    def next_after(self, moment: datetime) -> datetime:
        return next(CronSim(str(self), moment))
