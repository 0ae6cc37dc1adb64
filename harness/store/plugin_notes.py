"""What a store knows of each version of a plug-in: the digest in its runs' keys, and the files that it reads.

Those files cannot be in a key, since some are known only once a run has trained. So each is noted as it was when it
was first read, and a run is filed apart by those that differ from that. A file that a later launch is the first to see
imported or built with is noted as absent, since the earlier runs did without it.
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
    """`files` has each file's first digest, by its path from `folder`, where the plug-in was last launched from.

    `by_setting` has the same for the files that a setting names, by its text; those matter only to such runs.
    """

    class_name: str
    code: str
    files: dict[str, str | None] = field(default_factory=dict)
    by_setting: dict[str, str | None] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    folder: str = ""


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

    def keep_at_launch(self, runs: list[Run]) -> None:
        """The runs have been built and not trained. All are noted before any is filed."""
        self._keep([use for run in runs for use in run.plugin_uses], is_launch=True)

    def keep(self, run: Run) -> None:
        """Note what this process has seen the run's plug-ins read in training."""
        self._keep(list(run.plugin_uses), is_launch=False)

    def _keep(self, uses: list[tuple[Plugin, dict[str, Any]]], is_launch: bool) -> None:
        for plugin in {plugin.name: plugin for plugin, _ in uses}.values():
            texts = {text for other, arguments in uses if other.name == plugin.name for text in _texts_in(arguments)}
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / "lock"):
                path = self._path(plugin)
                self._notes.pop(path, None)
                note = self._note(plugin)
                before = path.exists() and asdict(note)
                note.folder = self._folder_of(plugin)
                _add_files(note, plugin.opened_files, texts, are_new=is_launch and bool(before))
                if asdict(note) != before:
                    write_json(path, asdict(note))
                if not before and note.code != plugin.code:
                    self._warn_of_unchecked(plugin)

    def _folder_of(self, plugin: Plugin) -> str:
        """The store's copy of a plug-in stands for the original."""
        folder = _own_folder(plugin)
        return self._note(plugin).folder if Path(folder).is_relative_to(self._folder) else folder

    def _files(self, run: Run) -> Iterator[tuple[str, Path, str | None, str | None]]:
        for plugin, arguments in run.plugin_uses:
            note, folder, texts = self._note(plugin), self._folder_of(plugin), _texts_in(arguments)
            files = [(f":{name}", Path(folder, name), first) for name, first in note.files.items()]
            files += [(f"={text}", Path(text), first) for text, first in note.by_setting.items() if text in texts]
            for name, path, first in files:
                yield plugin.class_name + name, path.resolve(), first, content_of(path.resolve())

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


def merge_notes(source: Path, target: Path) -> dict[str, str]:
    """Join the notes that both stores have. Returns each plug-in's class that read a file differently, with the file.

    A run is filed by how its files differ from the note, so such a plug-in's runs mean nothing in the other store.
    """
    clashing = {}
    for path in sorted(target.glob("plugins/*.json")):
        if not (other := source / "plugins" / path.name).exists():
            continue
        with FileLock(path.with_name("lock")):
            ours, theirs = _read(path), _read(other)
            first, second = ours.files | ours.by_setting, theirs.files | theirs.by_setting
            if differing := [name for name in first if second.get(name, first[name]) != first[name]]:
                clashing[ours.class_name] = differing[0]
            elif second.keys() - first.keys():
                ours.files, ours.by_setting = theirs.files | ours.files, theirs.by_setting | ours.by_setting
                write_json(path, asdict(ours))
    return clashing


def _add_files(note: Note, opened: dict[Path, str | None], texts: set[str], are_new: bool) -> None:
    """`texts` are the settings that may name a file. A file that the plug-in has written itself is never new."""
    for file, content in opened.items():
        name = _name_of(file, note.folder)
        naming = [text for text in sorted({*texts, *note.by_setting}) if Path(text).resolve() == file]
        first = note.files.pop(name, None if are_new and name not in note.written else content)
        if content is None:
            note.written += [name] * (name not in note.written)
            note.by_setting = {text: found for text, found in note.by_setting.items() if text not in naming}
        elif naming:
            note.by_setting = dict.fromkeys(naming, first) | note.by_setting
        else:
            note.files[name] = first


def _own_folder(plugin: Plugin) -> str:
    return str(plugin.file.parent.resolve()) if plugin.file else ""


def _name_of(file: Path, folder: str) -> str:
    """A file moves with the plug-in, unless the two share no more than the home folder or a disk's top."""
    shared = next((above for above in (Path(folder), *Path(folder).parents) if file.is_relative_to(above)), None)
    is_far = not shared or shared == shared.parent or Path.home().is_relative_to(shared)
    return (file if is_far and shared != Path(folder) else Path(os.path.relpath(file, folder))).as_posix()


def _texts_in(arguments: dict[str, Any]) -> set[str]:
    return {value for value in arguments.values() if isinstance(value, str) and "\0" not in value}


def refuse_lookalikes(runs: list[Run]) -> None:
    """Two plug-ins that differ only in what a key leaves out would be trained as one."""
    by_key: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    texts = {text for run in runs for _, arguments in run.plugin_uses for text in _texts_in(arguments)}
    named = {Path(text).resolve() for text in texts}
    for plugin in {plugin.name: plugin for run in runs for plugin in run.all_plugins}.values():
        read = sorted(content for path, content in plugin.opened_files.items() if content and path not in named)
        by_key[plugin.class_name, plugin.code][digest([plugin.source_digest, read])] = plugin.name
    for first, second, *_ in (names.values() for names in by_key.values() if len(names) > 1):
        message = f"{first} and {second} differ, but have the same class name and the same revision or code"
        raise InputError(Problem(message, "Rename one of the classes."))
