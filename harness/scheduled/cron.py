"""Cron expressions: checking one, and saying it in each scheduler's terms."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import count, groupby, pairwise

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
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PART = re.compile(r"(?:\*|(?P<first>[a-z0-9]{1,9})(?:-(?P<last>[a-z0-9]{1,9}))?)(?:/(?P<step>[0-9]{1,9}))?")
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class _Field:
    title: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    @property
    def everything(self) -> tuple[int, ...]:
        return tuple(range(self.low, self.high + 1))

    def read(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for part in text.split(",") for value in self._part(part)}))

    def _part(self, part: str) -> list[int]:
        if not (found := _PART.fullmatch(part)):
            raise self._mistake(f"cannot be '{part}'", "Write *, a value, a range such as 1-5, or a step such as */2.")
        step = int(found["step"] or 1)
        if not 1 <= step <= len(self.everything):
            raise self._mistake(f"cannot step by {step}", f"Use a step from 1 to {len(self.everything)}.")
        first = self._value(found["first"]) if found["first"] else self.low
        is_open = not found["first"] or found["step"]
        last = self._value(found["last"]) if found["last"] else max(first, self.high) if is_open else first
        if self is _WEEKDAY:  # Sunday is both 0 and 7
            last = 7 if last == 0 < first else last
        if first > last:
            raise self._mistake(f"has the range '{part}', which runs backwards", "Write it as two ranges.")
        return [value % 7 if self is _WEEKDAY else value for value in range(first, last + 1, step)]

    def _value(self, word: str) -> int:
        high = self.high + (self is _WEEKDAY)
        if word in self.names:
            return self.names.index(word) + self.low
        if word.isdigit() and self.low <= int(word) <= high:
            return int(word)
        names = f", or {self.names[0]} to {self.names[-1]}" if self.names else ""
        raise self._mistake(f"cannot be '{word}'", f"Use {self.low} to {high}{names}.")

    def _mistake(self, message: str, fix: str) -> InputError:
        return InputError(Problem(f"the {self.title} {message}", fix, "--cron"))

    def write(self, values: tuple[int, ...], dash: str = "-", style: str = "d") -> str:
        if values == self.everything:
            return "*"
        runs = [[value for _, value in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0])]
        return ",".join(dash.join(format(end, style) for end in sorted({run[0], run[-1]})) for run in runs)


_MINUTE, _HOUR, _DAY = _Field("minute", 0, 59), _Field("hour", 0, 23), _Field("day of month", 1, 31)
_MONTH, _WEEKDAY = _Field("month", 1, 12, _MONTHS), _Field("day of week", 0, 6, _WEEKDAYS)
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
        names = ",".join(_WEEKDAYS[weekday].title() for weekday in self.weekdays)
        return by_date * (day != "*") + [f"{names} *-{month}-* {clock}"]

    @property
    def least_minutes_apart(self) -> int:
        """Among the minutes of an hour, and round to the next."""
        following = (*self.minutes[1:], self.minutes[0] + 60)
        return min(later - minute for minute, later in zip(self.minutes, following, strict=True))

    @property
    def most_days_apart(self) -> int:
        """Over nine years, which hold two leap days."""
        days = (date(_LEAP_YEAR, 1, 1) + timedelta(days) for days in range(9 * 365))
        return max((later - day).days for day, later in pairwise(filter(self._is_on, days)))

    def next_after(self, moment: datetime) -> datetime:
        dates = filter(self._is_on, (moment.date() + timedelta(days) for days in count()))
        clocks = [time(hour, minute, tzinfo=moment.tzinfo) for hour in self.hours for minute in self.minutes]
        return next(due for day in dates for clock in clocks if (due := datetime.combine(day, clock)) > moment)

    def _is_on(self, day: date) -> bool:
        matches = day.day in self.days, day.isoweekday() % 7 in self.weekdays
        either = self.days != _DAY.everything and self.weekdays != _WEEKDAY.everything
        return day.month in self.months and (any(matches) if either else all(matches))
