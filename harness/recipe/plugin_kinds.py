"""What each kind of plug-in must be. The classes are judged by their bases' names, which needs no torch."""

from typing import Any

from harness.recipe.components import built_in
from harness.recipe.schema import DEFAULT_METHOD
from harness.recipe.values import common_settings

# What is wrong with a class, to follow its name, and the fix.
Objection = tuple[str, str] | None


def _derives_from(definition: type, module: str) -> bool:
    return any(base.__module__ == module for base in definition.__mro__)


class RegularizerKind:
    # Arguments that the harness fills in where the constructor asks for them and gives no default.
    supplied = ("feature_dim", "num_classes")

    def objection(self, definition: type) -> Objection:
        if _derives_from(definition, "torch.nn.modules.module"):
            return None
        return "is not a torch module", "Derive it from torch.nn.Module and give it forward(features, context)."

    def reserved(self, definition: type) -> set[str]:
        return {"name", "terms", *common_settings("regularizer")}

    def facts(self, definition: type) -> dict[str, Any]:
        return {}


class MethodKind:
    supplied = ()

    def objection(self, definition: type) -> Objection:
        if not _derives_from(definition, "harness.methods.base"):
            return "is not a method", "Derive it from harness.methods.Method and give it step(batch)."
        if definition.__hash__ is None:
            return "cannot be hashed, as a torch module must", "Write @dataclass(kw_only=True, eq=False, repr=False)."
        return None

    def reserved(self, definition: type) -> set[str]:
        """The loop reads these settings of any method that has them."""
        inherited = {name for base in self._built_in_bases(definition) for name in base.settings}
        return {"name", "start", "k", "k_max", "selection", "start_regularizer", "regularize_in"} - inherited

    def facts(self, definition: type) -> dict[str, Any]:
        """One that extends a built-in method has that one's presets, but neither its title nor its stacked steps."""
        facts = {name: getattr(definition, name, None) for name in built_in("method")[DEFAULT_METHOD].facts}
        return facts | {
            "name": next((base.name for base in self._built_in_bases(definition)), ""),
            "title": _title(definition),
            "under_gcd": {name: value for name, value in (facts["under_gcd"] or {}).items() if name != "title"},
            "stacks": False,
            # Under `supervised` a method with two stages is its first alone, which is not the user's code.
            "tasks": tuple(task for task in facts["tasks"] or () if task != "supervised" or not facts["starts_from"]),
        }

    def _built_in_bases(self, definition: type) -> list[Any]:
        ours = {(one.module, one.class_name): one for one in built_in("method").values()}
        return [ours[place] for base in definition.__mro__ if (place := (base.__module__, base.__name__)) in ours]


class DatasetKind:
    supplied = ()

    def objection(self, definition: type) -> Objection:
        if callable(getattr(definition, "read", None)):
            return None
        return "has no read method", "Give it read(self, root), which yields pairs of an image and its class."

    def reserved(self, definition: type) -> set[str]:
        return {"name", *common_settings("dataset")}

    def facts(self, definition: type) -> dict[str, Any]:
        unknown = {"name": "", "has_truth": True, "looks_in_parent": False, "images": None, "classes": None}
        return unknown | {"title": _title(definition), "needs_root": bool(getattr(definition, "needs_root", True))}


def _title(definition: type) -> str:
    return str(vars(definition).get("title") or definition.__name__)


KINDS: dict[str, RegularizerKind | MethodKind | DatasetKind] = {
    "regularizer": RegularizerKind(),
    "method": MethodKind(),
    "dataset": DatasetKind(),
}
