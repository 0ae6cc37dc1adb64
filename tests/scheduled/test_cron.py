"""Cron expressions, and that systemd reads their translation as the same times."""

import os
import re
import subprocess
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.scheduled.cron import Cron
from tests.programs import program

START = date(2032, 2, 27)


def field(low, high):
    """Its text and its values, which are None for a star."""

    def part(ends, step):
        first, last = sorted(ends)
        text = str(first) if first == last else f"{first}-{last}" + f"/{step}" * (step > 1)
        return text, set(range(first, last + 1, step))

    parts = st.builds(part, st.tuples(st.integers(low, high), st.integers(low, high)), st.integers(1, 5))
    listed = st.lists(parts, min_size=1, max_size=2).map(
        lambda own: (",".join(text for text, _ in own), set().union(*(values for _, values in own)))
    )
    return st.just(("*", None)) | listed


def times_by_the_manual(minutes, hours, days, months, weekdays):
    for day in (START + timedelta(number) for number in count()):
        matches = [day.day in days] if days else []
        matches += [day.isoweekday() % 7 in {one % 7 for one in weekdays}] if weekdays else []
        if day.month in (months or range(13)) and (any(matches) or not matches):
            for hour in sorted(hours or range(24)):
                yield from (datetime.combine(day, time(hour, minute)) for minute in sorted(minutes or range(60)))


def times_by_systemd(lines, base, number):
    command = [program("systemd-analyze"), "calendar", f"--iterations={number}", f"--base-time={base}", *lines]
    said = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | {"TZ": "UTC"}).stdout
    found = re.findall(r"(?:Next elapse|#\d+): \w+ (\S+ \S+)", said)
    return sorted(set(map(datetime.fromisoformat, found)))[:number]


@given(st.tuples(field(0, 59), field(0, 23), field(1, 29), field(1, 12), field(0, 7)), st.booleans())
def test_cron_systemd_and_serving_mean_the_same_times(fields, once_a_day):
    texts, values = zip(*([("5", {5}), ("2", {2}), *fields[2:]] if once_a_day else fields), strict=True)
    cron, wanted = Cron.parse(" ".join(texts)), [*islice(times_by_the_manual(*values), 25)]
    base = datetime.combine(START, time()) - timedelta(seconds=1)
    assert times_by_systemd(cron.on_calendar, base, len(wanted)) == wanted
    assert [cron.next_after(moment) for moment in [base, *wanted[:-1]]] == wanted
    assert Cron.parse(str(cron)) == cron


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (" 0\t2  * * *\r\n", "0 2 * * *"),
        ("00 02 * * MON-Fri", "0 2 * * 1-5"),
        ("@Weekly", "0 0 * * 0"),
        ("*/20 10/6 */10 jan,dec *", "0,20,40 10,16,22 1,11,21,31 1,12 *"),
        ("0 0 * * fri-sun", "0 0 * * 0,5-6"),
        ("0 0 * * mon-sun/2", "0 0 * * 0-1,3,5"),
        ("0 0 * * sun-sun,5-0", "0 0 * * 0,5-6"),
        ("0 0 * * 1/2", "0 0 * * 1,3,5"),
        ("0 0 * * 7/2", "0 0 * * 0"),
        ("5-5 0 * jul *", "5 0 * 7 *"),
        ("0 0 1-31 * 7", "0 0 * * *"),
        ("0 0 30 2 1", "0 0 * 2 1"),
    ],
)
def test_a_schedule_is_rewritten_so_that_all_schedulers_read_it_alike(written, plain):
    assert str(Cron.parse(written)) == plain


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("0 2 * *", "needs 5 fields"),
        ("0 2 * * * rm", "needs 5 fields"),
        ("60 24 * * *", "(?s)minute.*hour"),
        ("0 2 * * $(id)", "day of week"),
        ("*/0 * * * *", r"(?s)minute cannot be '\*/0'.*from 1 to 60"),
        ("*/90 * * * *", "from 1 to 60"),
        ("0 0 L * *", "day of month"),
        ("0 0 * * 5L", "day of week"),
        ("0 0 * * 1#2", "day of week"),
        ("0 22-2 * * *", "(?s)hour cannot be '22-2'.*rising range"),
        ("0 0 30 2 *", "never comes"),
        ("0 0 */2 * 1", "schedulers disagree"),
        ("@dayly", "Did you mean '@daily'"),
    ],
)
def test_a_mistake_is_named(written, words):
    with pytest.raises(InputError, match=words):
        Cron.parse(written)


@pytest.mark.parametrize(
    ("written", "days"), [("@hourly", 1), ("0 2 * * 1,2", 6), ("0 0 31 * *", 61), ("0 0 29 2 *", 1461)]
)
def test_the_longest_wait_is_counted_in_days(written, days):
    assert Cron.parse(written).most_days_apart == days


@given(st.lists(st.text("0123456789*/,-²mon", min_size=1, max_size=4) | st.just("*"), min_size=5, max_size=5))
def test_any_text_is_a_schedule_or_is_refused(words):
    with suppress(InputError):
        assert Cron.parse(" ".join(words)).next_after(datetime(2030, 1, 1)) > datetime(2030, 1, 1)
