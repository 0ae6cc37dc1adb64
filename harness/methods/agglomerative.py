from harness.methods import Method, Ward


class Agglomerative(Method):
    """Ward clustering of the frozen features, with no training and no labels."""

    name, title = "agglomerative", "Agglomerative"
    trains_on = None

    def build_clusterer(self) -> Ward:
        return Ward()
