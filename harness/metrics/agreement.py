"""How a clustering agrees with the classes, besides its accuracy: NMI, ARI and the four kinds of error."""

import numpy as np

# The first word is for an image's class, and the second for the one that it was mistaken for.
ERRORS = {
    "error_old_as_old": "Old as old",
    "error_old_as_new": "Old as new",
    "error_new_as_old": "New as old",
    "error_new_as_new": "New as new",
}


def agreement(truth: np.ndarray, answers: np.ndarray, known_classes: int) -> dict[str, float]:
    """In percent. `answers` are matched classes, so the errors add up to 100 less the accuracy."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score  # too slow for a report to import

    found = {"nmi": normalized_mutual_info_score(truth, answers), "ari": adjusted_rand_score(truth, answers)}
    if (truth >= known_classes).any():
        kinds = 2 * (truth >= known_classes) + (answers >= known_classes)
        found |= dict(zip(ERRORS, np.bincount(kinds[truth != answers], minlength=4) / len(truth), strict=True))
    return {name: 100 * float(value) for name, value in found.items()}
