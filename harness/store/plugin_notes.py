"""What a store knows of each version of a plug-in: the digest in its runs' keys, and the files that it reads.

Those files cannot be in a key, since some are known only once a run has trained. So each is noted as it was when it
was first read, and a run is filed apart by those that differ from that.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.recipe import Run
from harness.recipe.components import Component
from harness.recipe.plugins.opened_files import content_of
from harness.recipe.plugins.plugin import Plugin
from harness.recipe.plugins.sources import read_source, syntax_digest
from harness.store.record import Record
from harness.utils.files import digest, read_json, write_json

log = logging.getLogger(__name__)
# The folders of the copies that were made while keys had a digest of the text. Later ones have longer names.
_OLDER_COPIES = "?" * 16


@dataclass
class Note:
    """`files` has each file's first digest. One in `named` matters only to the runs whose settings name it."""

    class_name: str
    code: str
    files: dict[str, str] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)


class PluginNotes:
    """Each note is read once, so this is for one task and is not kept."""

    def __init__(self, store: Path, has_older_records: Callable[[], bool]) -> None:
        self._folder, self._has_older_records = store / "plugins", has_older_records
        self._notes: dict[Path, Note] = {}

    def key_of(self, run: Run) -> str:
        return run.key_with(self._code_of) if run.all_plugins else run.key

    def changed_files(self, run: Run) -> dict[str, str | None]:
        """The digest of each file that is not as it was when it was first read; None if it is gone."""
        return {name: now for name, _, first, now in self._files(run) if now != first}

    def changed_since(self, run: Run, record: Record) -> list[str]:
        """The files that are not as this record's run read them. A report may be made where they are not to be had."""
        then = record.description.get("changed_files", {})
        return [str(path) for name, path, first, now in self._files(run) if now and now != then.get(name, first)]

    def is_current(self, run: Run, record: Record) -> bool:
        return record.description["key"] == self.key_of(run) and not self.changed_since(run, record)

    def keep(self, run: Run) -> None:
        """Note the run's plug-ins, with what this process has seen them read."""
        for plugin, arguments in run.plugin_uses:
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / "lock"):
                path = self._path(plugin)
                self._notes.pop(path, None)
                note = self._note(plugin)
                before = path.exists() and asdict(note)
                for file, content in plugin.opened_files.items():
                    name = _name_of(file, plugin)
                    if content is None:
                        note.files.pop(name, None)
                    else:
                        note.files.setdefault(name, content)
                        note.named += [name] * (name not in note.named and file in _paths_in(arguments))
                if asdict(note) != before:
                    write_json(path, asdict(note))
                if not before and note.code != plugin.code:
                    self._warn_of_unchecked(plugin)

    def _files(self, run: Run) -> Iterator[tuple[str, Path, str, str | None]]:
        for plugin, arguments in run.plugin_uses:
            note = self._note(plugin)
            for name, first in note.files.items():
                path = (plugin.file.parent / name if plugin.file else Path(name)).resolve()
                if name not in note.named or path in _paths_in(arguments):
                    yield f"{plugin.class_name}:{name}", path, first, content_of(path)

    def _code_of(self, component: Component) -> Any:
        return self._note(component).code if isinstance(component, Plugin) else component.code

    def _path(self, plugin: Plugin) -> Path:
        return self._folder / f"{digest([plugin.class_name, plugin.code])[:20]}.json"

    def _note(self, plugin: Plugin) -> Note:
        if (path := self._path(plugin)) not in self._notes:
            is_noted = path.exists()
            self._notes[path] = _read(path) if is_noted else Note(plugin.class_name, self._first_code(plugin))
        return self._notes[path]

    def _first_code(self, plugin: Plugin) -> str:
        """An older store goes on with its digest of the text, until a change that this did not cover has been seen."""
        if not self._has_older_records():
            return plugin.code
        wordings = [found.digest for texts in self._older_copies() if (found := plugin.verbatim.as_worded_in(texts))]
        older = plugin.verbatim.digest if plugin.verbatim.digest in wordings or not wordings else wordings[-1]
        for path in self._folder.glob("*.json"):
            with suppress(InputError):
                if ((note := _read(path)).class_name, note.code) == (plugin.class_name, older):
                    return plugin.code
        return older

    def _older_copies(self) -> Iterator[dict[Path, str]]:
        """Oldest first."""
        for folder in sorted(self._folder.glob(_OLDER_COPIES), key=os.path.getmtime):
            with suppress(OSError, SyntaxError, ValueError):
                texts = {path.relative_to(folder): read_source(path) for path in folder.rglob("*.py")}
                if all(map(syntax_digest, texts.values())):
                    yield texts

    def _warn_of_unchecked(self, plugin: Plugin) -> None:
        covered = {path.resolve() for path in plugin.verbatim.texts}
        files = [*plugin.sources, *(path for path, content in plugin.opened_files.items() if content)]
        unchecked = [path for path in files if path.resolve() not in covered] if plugin.revision is None else []
        if unchecked and any(map(plugin.verbatim.as_worded_in, self._older_copies())):
            log.warning(
                "The store did not note %s when it trained %s, and takes that as unchanged. If it has changed, delete "
                "those runs in MLflow. Any later change is noticed.",
                *(", ".join(map(str, unchecked)), plugin.class_name),
            )


def _read(path: Path) -> Note:
    try:
        return Note(**read_json(path))
    except (ValueError, TypeError):
        fix = "Restore it, or delete it: runs are then reused even if the files that their plug-in reads have changed."
        raise InputError(Problem(f"{path}, the store's note of a plug-in, is damaged", fix)) from None


def _name_of(file: Path, plugin: Plugin) -> str:
    """A file in the plug-in's folder moves with it."""
    folder = plugin.file and plugin.file.parent.resolve()
    return (file.relative_to(folder) if folder and file.is_relative_to(folder) else file).as_posix()


def _paths_in(arguments: dict[str, Any]) -> set[Path]:
    return {Path(value).resolve() for value in arguments.values() if isinstance(value, str) and "\0" not in value}


def refuse_lookalikes(runs: list[Run]) -> None:
    """Two plug-ins that differ only in what a key leaves out would be trained as one."""
    by_key: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for plugin in {plugin.name: plugin for run in runs for plugin in run.all_plugins}.values():
        read = {_name_of(path, plugin): content for path, content in plugin.opened_files.items() if content}
        beside = {name: content for name, content in read.items() if not Path(name).is_absolute()}
        by_key[plugin.class_name, plugin.code][digest([plugin.source_digest, beside])] = plugin.name
    for first, second, *_ in (names.values() for names in by_key.values() if len(names) > 1):
        message = f"{first} and {second} differ, but have the same class name and the same revision or code"
        raise InputError(Problem(message, "Rename one of the classes."))
