"""A method that clusters all features before each epoch, and pulls each view towards its image's cluster."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from harness.bounds import Positive
from harness.methods import Batch, Batches, Epoch, Method, NeedsK, Pass, Request, SemiSupervisedKMeans, Step


class ClusterEachEpoch(NeedsK, Method):
    trains_on = Batches(before_epoch=Pass())

    temperature: Positive = 0.1

    def build_clusterer(self) -> SemiSupervisedKMeans:
        return SemiSupervisedKMeans(restarts_with_labels=10)

    def begin_epoch(self, epoch: Epoch) -> dict[str, Tensor]:
        task, embeddings = self.task, self.embed(epoch.features[0])
        seed = task.seed_for("clusters", epoch.index)
        request = Request(task.classes, task.labels, task.known_classes, seed, quick=True)
        clusters = self.build_clusterer().cluster(embeddings, request)
        sums = torch.zeros(task.classes, self.feature_dim).to(embeddings).index_add(0, clusters, embeddings)
        return {"clusters": clusters, "centres": normalize(sums, dim=1)}

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        logits = self.embed(features) @ batch.state["centres"].T / self.temperature
        loss = cross_entropy(logits, batch.state["clusters"][batch.indices].repeat(2))
        return Step(loss, {"pseudo_labels": loss}, features)
