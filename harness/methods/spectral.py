from harness.methods import KMeans, Method, Spectral


class FrozenSpectral(Method):
    """Semi-supervised spectral clustering of the frozen features, with no training."""

    name, title = "spectral", "Spectral"
    trains_on = None

    def build_clusterer(self) -> KMeans:
        return Spectral()
