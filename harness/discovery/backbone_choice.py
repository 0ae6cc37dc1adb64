"""The strongest backbone whose features this machine can have within minutes."""

import torch

from harness.caches.names import tags_at_hand
from harness.caches.token_cache import tag_of
from harness.data.images import Images
from harness.recipe import Run

# The strongest first.
BACKBONES = ("facebook/dinov2-base", "facebook/dinov2-small")
# What one core takes about five minutes for, with the strongest.
_IMAGES_FOR_A_CORE = 400


def affordable(runs: dict[str, Run], images: Images, device: torch.device) -> str:
    """`runs` has one for each backbone. One that has most of the images cached stays, so that a pile can grow."""
    tags = set(map(tag_of, images.identities()))
    missing = {name: len(tags - tags_at_hand(runs[name])) for name in BACKBONES}
    if mostly_cached := [name for name in BACKBONES if 2 * missing[name] <= len(tags)]:
        return mostly_cached[0]
    is_quick = device.type == "cuda" or missing[BACKBONES[0]] <= _IMAGES_FOR_A_CORE * torch.get_num_threads()
    return BACKBONES[0 if is_quick else -1]
