from harness.methods import Method


class KMeans(Method):
    """Plain k-means on the frozen features, with no training and no labels."""

    name, title = "kmeans", "k-means"
    trains_on = None
