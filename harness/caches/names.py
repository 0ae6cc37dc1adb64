"""What a cache's file is called. A plan, which has no weights at hand, can tell all but the last part."""

from harness.caches.token_cache import read_index, tokens_folder
from harness.recipe import Run
from harness.utils.files import digest

# Raise it when the views or the trunk's output change, so that older caches are not read.
_REVISION = 2


def name_prefix(run: Run, tail_blocks: int | None, view: tuple[str, int] | None, precision: str = "") -> str:
    """`view` is one of a bank's, or None for the evaluation transform. An empty trunk has no `tail_blocks`.

    The split, the seed and the number of views are left out, so that all of those share their rows.
    A bank is computed in the run's precision, unless another is given.
    """
    backbone, train = run.backbone, run.train
    model = [backbone.name, "file" if backbone.weights_file else backbone.weights, backbone.image_size, tail_blocks]
    rounding = {precision or train.precision} - {"fp32"}
    crops = None if view is None else [run.bank_seed, train.flip, view[0], *rounding]
    kind = "centre" if view is None else f"view{view[1]}"
    return f"{digest([_REVISION, run.reader.portable_name, model, crops])[:16]}-{kind}-"


def rows_at_hand(run: Run, tail_blocks: int | None, view: tuple[str, int] | None) -> int:
    """Count the images that seem to be cached. One's own images count only if they were last at the run's root."""
    paths = tokens_folder().glob(f"{name_prefix(run, tail_blocks, view)}*.float??")
    anywhere, root = run.reader.facts["images"], run.dataset.root or ""
    counts = (sum(bool(anywhere or row.maker.root == root) for row in read_index(path).values()) for path in paths)
    return max(counts, default=0)


def tags_at_hand(run: Run) -> set[str]:
    """Of the images that seem to be in the evaluation cache of a run on a transformer."""
    paths = tokens_folder().glob(f"{name_prefix(run, run.backbone.tail_blocks, None)}*.float??")
    return {tag for path in paths for tag in read_index(path)}
