from types import SimpleNamespace

from harness.utils import console


def test_the_wait_before_the_first_unit_is_not_taken_for_the_pace(monkeypatch):
    clock, lines = SimpleNamespace(now=0), []
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(console, "say", lines.append)
    with console._lines("Training", 10) as advance:
        for clock.now, units in [(0, 0), (6000, 1), (6060, 1)]:
            advance(units)
    assert lines == ["Training: 20%, 8 min left"]
