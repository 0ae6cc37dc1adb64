"""What someone needs in order to get the same results."""

import shlex
from collections.abc import Iterator
from pathlib import Path, PurePath

from harness.recipe import Recipe
from harness.recipe.imported import IMPORTED
from harness.reporting.analysis import Analysis
from harness.reporting.grouping import varying
from harness.reporting.paths import short_paths, without_folders
from harness.reporting.settings import cell_settings
from harness.store.results import Result
from harness.utils.files import file_digest


def command(recipe: Recipe) -> str:
    """Empty for a recipe that was given in Python, and so has no file to name."""
    if not recipe.source:
        return ""
    source = PurePath(recipe.source)
    words = [source.name if source.is_absolute() else recipe.source, *map(without_folders, recipe.overrides)]
    return shlex.join(["bia", "run", *words, *(["--tag", recipe.tag] if recipe.tag else [])])


def recorded(analysis: Analysis) -> dict[str, list[str]]:
    """Each kind of fact, with every value that the finished runs have."""
    facts: dict[str, dict[str, None]] = {}
    for cell in analysis.cells:
        for result in cell.finished:
            for name, text in _facts(result, cell.place["dataset"]).items():
                facts.setdefault(name, {})[text] = None
    facts["Plug-ins"] = dict.fromkeys(_plugins(analysis))
    return {name: texts for name, found in facts.items() if (texts := [*filter(None, found)])}


def _plugins(analysis: Analysis) -> Iterator[str]:
    """Each one's files as they are now. A run that other code trained is marked as stale."""
    plugins = {plugin.name: plugin for cell in analysis.cells for plugin in cell.run.all_plugins}
    names = short_paths(plugins)
    for name, plugin in plugins.items():
        files = [f"{source.name.as_posix()}, {_checksum(path)}" for path, source in plugin.sources.items()]
        revision = "" if plugin.revision is None else f", revision {plugin.revision}"
        yield f"{names[name]} ({plugin.kind}{revision}): {'; '.join(files) or f'no file, code {plugin.code[:16]}'}"


def _checksum(path: Path) -> str:
    try:
        return f"SHA-256 {file_digest(path)[:16]}"
    except OSError:
        return "no longer readable"


def _facts(result: Result, dataset: str) -> dict[str, str]:
    data, environment, backbone = result.data, result.environment, result.run.backbone
    counts = [
        f"{data[key]:,} {key.replace('_', ' ')}"
        for key in ("images", "labelled", "classes", "known_classes", "test_images")
        if key in data
    ]
    fingerprints = [f"{key} {data[key]}" for key in ("fingerprint", "split") if key in data]
    weights = ", ".join(filter(None, (PurePath(backbone.weights).name, backbone.checkpoint_key)))
    if result.run.imported_into:
        file = f"{result.run.method.portable_name}, seed {result.run.seed}: {result.notes.get('imported')}"
        return {"Data": f"{dataset}: {', '.join(counts + fingerprints)}", "Protocol": result.protocol, "Imported": file}
    threads = f", threads: {environment['threads']}" if "threads" in environment else ""
    return {
        "Data": f"{dataset}: {', '.join(counts + fingerprints)}",
        "Backbone": f"{without_folders(backbone.name)}, weights: {weights} ({result.weights[:16]})",
        "Protocol": result.protocol,
        "Device": environment.get("device", "") + threads,
        "Versions": ", ".join(f"{name} {version}" for name, version in environment.get("versions", {}).items()),
    }


def shared_settings(analysis: Analysis) -> dict[str, str]:
    """Those with one value in every run that has them."""
    cells = list(cell_settings([cell.run for cell in analysis.cells]).values())
    differing = set(varying([cells]))
    values = {key: value for settings in cells for key, value in settings.items() if key not in differing}
    values.pop(IMPORTED, None)
    values["seeds"] = list(dict.fromkeys(result.run.seed for result in analysis.results))
    for key in values.keys() & {"dataset.root", "backbone.weights"}:
        values[key] = values[key] and PurePath(values[key]).name
    return {key: without_folders(str(values[key])) for key in sorted(values) if values[key] is not None}
