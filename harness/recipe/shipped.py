"""The recipes that come with the package, and finding a recipe by its path or name."""

from pathlib import Path

from harness.errors import InputError, Origin, Problem, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package; a checkout, beside it.
FOLDER = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"
SCHEMA = Path(__file__).with_name("recipe.schema.json")


def shipped_recipes() -> dict[str, Path]:
    paths = sorted(FOLDER.rglob("[!_]*.yaml"))
    return {path.relative_to(FOLDER).with_suffix("").as_posix(): path for path in paths}


def find_recipe(name: str, path: Path, asked_by: Path | None = None, origin: Origin | None = None) -> Path:
    """The file at `path`, with or without its ending, or else the shipped recipe called `name`."""
    candidates = [path, Path(f"{path}.yaml"), Path(f"{path}.yml")]
    if shipped := shipped_recipes().get(name.removesuffix(".yaml")):
        candidates.append(shipped)
    found = [candidate for candidate in candidates if candidate.is_file()]
    # A user's quickstart.yaml may extend the shipped recipe of that name.
    others = [candidate for candidate in found if not (asked_by and candidate.samefile(asked_by))]
    if found:
        return (others or found)[0]
    message = f"there is no recipe file {path}, and no shipped recipe '{name}'"
    raise InputError(Problem(message, suggest(name, shipped_recipes()), "extends" if origin else "", origin))
