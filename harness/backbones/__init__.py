"""timm models, cut into a frozen trunk and a trained tail, and the caches of the trunk's output."""
