"""The JSON Schema of recipes, from the settings' own types, defaults and descriptions."""

from dataclasses import fields
from typing import Any

from harness.bounds import Seed
from harness.recipe import more_seeds
from harness.recipe.components import built_in
from harness.recipe.report_settings import ALL_FIGURES, COMPONENTS, FIGURES, ReportSettings
from harness.recipe.schema import DEFAULT_METHOD, NO_REGULARIZER, RUN_KEYS, SECTIONS
from harness.recipe.search_settings import SearchSettings
from harness.recipe.values import REQUIRED, Setting, common_settings
from tools.descriptions import descriptions

Schema = dict[str, Any]
_NOTHING = {"type": "null"}
_PLUGIN = {"type": "string", "pattern": r"^.+:\w+$"}
_OF_EVERY_LATER_STAGE = {"start_regularizer": "With `same`, the earlier stage has the run's regularizer too."}
_OF_RUN_KEYS = {
    "vary": "The seed always changes the initialisation, batches and label noise. This lists what else it changes.",
    "tuned": "A regularised cell may differ from its baseline in these settings, as in a search's best.yaml.",
    "tuned_by": "This says how the tuned settings were chosen. `oracle` marks every result.",
}


def _of(setting: Setting, description: str) -> Schema:
    default = {} if setting.default is REQUIRED else {"default": setting.default}
    return setting.adapter.json_schema() | default | {"description": description}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _mapping(properties: Schema, **more: Any) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False} | more


def _one_or_more(item: Schema) -> list[Schema]:
    return [item, {"type": "array", "items": item}, _NOTHING]


def _name(section: str) -> Schema:
    choices = [{"const": one.name, "description": one.summary} for one in built_in(section).values()]
    default = {"method": DEFAULT_METHOD, "regularizer": NO_REGULARIZER}.get(section)
    choices += [{"const": NO_REGULARIZER, "description": "The baseline."}] * (section == "regularizer")
    description = "Name one that `bia list` shows, or your own as `file.py:Class` or `package.module:Class`."
    return {"anyOf": [*choices, _PLUGIN], "description": description} | ({"default": default} if default else {})


def _own_settings(section: str) -> Schema:
    """By dotted key. Components may give one key different meanings or defaults, so each key has its variants."""
    variants: dict[str, list[Schema]] = {}
    for component in built_in(section).values():
        described = descriptions(component.load()) | _OF_EVERY_LATER_STAGE
        for name, setting in component.settings.items():
            own, known = _of(setting, described[name]), variants.setdefault(f"{section}.{name}", [])
            alike = next((one for one in known if one | own == one), None)
            if alike is None:
                known.append(alike := own | {"x-components": []})
            alike["x-components"].append(component.name)
    return {
        key: {"anyOf": own, "description": " ".join(dict.fromkeys(one["description"] for one in own))}
        for key, own in variants.items()
    }


def _settings() -> Schema:
    """Every dotted key that a run can have."""
    found = {key: _of(Setting(annotation), _OF_RUN_KEYS[key]) for key, annotation in RUN_KEYS.items()}
    for key in ("vary", "tuned"):
        found[key] = {"anyOf": _one_or_more(found[key]["items"]), "description": _OF_RUN_KEYS[key]}
    for section, definition in SECTIONS.items():
        found |= {f"{section}.name": _name(section)} if section in COMPONENTS else {}
        described = descriptions(definition) if definition else {}
        found |= {f"{section}.{name}": _of(one, described[name]) for name, one in common_settings(section).items()}
        found |= _own_settings(section) if section in COMPONENTS else {}
    found["dataset.known_classes"]["anyOf"].append({"type": "array", "items": {"type": ["string", "number"]}})
    terms = "Use this in place of `name` to add up a list of regularizers, each with its own weight."
    start = "These `train.*` and `method.*` keys apply to the earlier stage alone, and `method` chooses its method."
    return found | {
        "regularizer.terms": {"type": "array", "items": _ref("regularizer"), "description": terms},
        "method.start": {"type": "object", "description": start},
    }


def _section(section: str, settings: Schema) -> Schema:
    keys = {key.partition(".")[2]: _ref(key) for key in settings if key.startswith(f"{section}.")}
    mapping = _mapping(keys)
    if section in COMPONENTS:
        # Only beside a built-in name can a key be known to be wrong: any other may be a plug-in's.
        mapping = _mapping(keys, additionalProperties=True, allOf=[*_keys_of_components(section)])
    return {"anyOf": [*([keys["name"]] if "name" in keys else []), mapping, _NOTHING]}


def _keys_of_components(section: str) -> list[Schema]:
    rules = []
    for one in built_in(section).values():
        allowed = {"enum": ["name", *common_settings(section), *one.settings]}
        names = {"anyOf": [allowed, {"pattern": r"^start(\.|$)"}]} if one.declared.start else allowed
        rules.append(
            {
                "if": {"properties": {"name": {"const": one.name}}, "required": ["name"]},
                "then": {"propertyNames": names},
            }
        )
    return rules


def _report() -> Schema:
    described, defaults = descriptions(ReportSettings), ReportSettings().model_dump(mode="json")
    items = {"rows": {"type": "string"}, "columns": {"type": "string"}, "figures": {"enum": [*FIGURES, ALL_FIGURES]}}
    items["departures"] = {"type": "string"}
    types: Schema = {"against": {"type": ["string", "object", "null"]}}
    types["names"] = {"type": ["object", "null"], "additionalProperties": {"type": "object"}}
    types["parts"] = {"type": ["object", "null"], "additionalProperties": {"type": ["string", "object"]}}
    types |= {key: {"anyOf": _one_or_more(one)} for key, one in items.items()}
    types["stale"] = {"type": "boolean"}
    return {
        f"report.{key}": one | {"default": defaults[key], "description": described[key]} for key, one in types.items()
    }


def _search() -> Schema:
    described = descriptions(SearchSettings)
    ends = {
        "low": {"type": "number"},
        "high": {"type": "number"},
        "log": {"type": "boolean"},
        "step": {"type": "number"},
    }
    values = {"anyOf": [{"type": "array"}, _mapping(ends), _NOTHING]}
    space = {"type": "object", "additionalProperties": values}
    found = {"search.space": space | {"description": "Give each setting to search its choices or its range."}}
    return found | {
        f"search.{one.name}": _of(Setting(one.type, one.default), described[one.name]) for one in fields(SearchSettings)
    }


def _more_seeds() -> Schema:
    described = descriptions(more_seeds.MoreSeeds)
    return {f"more_seeds.{name}": _of(setting, described[name]) for name, setting in more_seeds.SETTINGS.items()}


def recipe_schema() -> Schema:
    settings, others = _settings(), _report() | _search() | _more_seeds()
    sections = {
        section: _section(section, settings | others) for section in (*SECTIONS, "report", "search", "more_seeds")
    }
    axes = {key: {"type": ["array", "null"], "items": _ref(key)} for key in (*SECTIONS, *settings)}
    of_plugins = {r"^(dataset|method|regularizer)\.": {}}
    whole = {
        "name": {"type": "string", "description": "This, or the file's name, names the report and MLflow experiment."},
        "extends": {
            "type": ["string", "null"],
            "description": "Give the path or shipped name of a recipe to start from.",
        },
        "seeds": _of(
            Setting(list[Seed]), "Each cell runs with these seeds: by default `[0]`, or `[0, 1, 2]` in a search."
        ),
        "grid": {
            "anyOf": _one_or_more(_ref("axes")),
            "description": "The grid gives settings or sections a list of values each. A list of grids is their union.",
        },
    }
    definitions = whole | settings | others | sections
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A bia-harness recipe",
        **_mapping(
            {key: _ref(key) for key in definitions}, patternProperties=of_plugins | {r"^(grid|search\.space)\.": {}}
        ),
        "$defs": definitions | {"axes": _mapping(axes, patternProperties=of_plugins)},
    }
