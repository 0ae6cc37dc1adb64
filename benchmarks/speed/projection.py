"""What each paper recipe would save, from the measured steps. Clustering and start-up are left out of both sides.

Work is counted in passes of one view through one block. A backward pass counts twice where the block is
trained, and once where gradients only go through it.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.speed.findings import Finding
from benchmarks.speed.processes import ROOT
from benchmarks.speed.sizes import Settings, Size
from harness.planning.calibration import Speed
from harness.planning.cohorts import Cohort, form_cohorts, stream_key, tail_blocks, trunk_key
from harness.planning.estimates import cohort_cost, evaluation_count
from harness.planning.plan import Sizes
from harness.planning.pooling import pooled_views
from harness.planning.shapes import Shape
from harness.recipe import Run, load_recipe

_WITHOUT_SPTNET = "main-fine without SPTNet"
# With shared views.
_TARGETS = {"imbalance": 15, "competitors": 30, _WITHOUT_SPTNET: 15}
# Assumed, not measured: 10,000 views of ViT-B/16 a second in bfloat16.
_H100 = Speed({"fp32": 45e12, "bf16": 330e12}, slowness=1.0, is_gpu=True)


@dataclass(frozen=True)
class Prices:
    """Seconds for one view: in a block of the plain loop, in one of the trunk, and in each method's own step.

    `own_block` is for a block of a run's own that works on every token. `reading` is for fetching and standardising
    a view's tokens, which only the runs that have the same batches share.
    """

    depth: int
    plain_block: float
    trunk_block: float
    own_block: float
    own_step: dict[str, float]
    reading: float

    @classmethod
    def of(cls, size: Size, steps: Settings, methods: Settings) -> "Prices":
        run = load_recipe({"dataset": "digits"} | size.step).runs[0]
        depth, views = Shape.of(run).depth, 2 * run.train.batch_size
        alone, together = steps["cohort of 1"]["seconds"], steps["cohort of 64"]["seconds"]
        simgcd = (together - alone) / 63
        own = {name: simgcd + max(seconds - methods["bia"], 0) for name, seconds in methods.items()}
        own = {"simgcd": simgcd, "sptnet": simgcd, "selex": own["gcd"]} | own
        return cls(
            depth,
            steps["plain"]["seconds"] / (depth + 2) / views,
            (alone - simgcd) / (depth - 1) / views,
            (methods["two blocks"] - methods["bia"]) / 3 / views,
            {name: seconds / views for name, seconds in own.items()},
            max(methods["bia"] - simgcd, 0) / views,
        )

    def plain(self, run: Run, images: int) -> float:
        """It evaluates only the unlabelled images, which are about three quarters."""
        blocks = run.backbone.trainable_blocks
        # Half of SPTNet's steps train the prompts, through every block.
        backward = (self.depth + 2 * blocks) / 2 if run.reads_pixels else 2 * blocks
        epoch = 2 * (self.depth + backward) + run.views_before_epoch * self.depth
        return images * (run.epochs * epoch + 0.75 * evaluation_count(run) * self.depth) * self.plain_block

    def cohort(self, cohort: Cohort, images_of: Callable[[Run], int], cached: set[str]) -> float:
        runs, leader = [runs[0] for runs in cohort.trainings], cohort.leader
        own = sum(images_of(run) * self._own(run, self._frozen(run)) for run in runs)
        if leader.reads_pixels:
            return own
        streams: dict[str, list[Run]] = defaultdict(list)
        for run in runs:
            streams[stream_key(run)].append(run)
        views = sum(
            images_of(alike[0])
            * max(run.epochs for run in alike)
            * (2 + sum({run.views_before_epoch for run in alike}))
            for alike in streams.values()
        )
        if leader.shares_views:
            own, views = own + views * self.reading, pooled_views(runs, images_of)
        trunks = {trunk_key(run): images_of(run) for run in runs}
        views += sum(trunks[key] for key in trunks.keys() - cached)
        cached.update(trunks)
        return views * max(map(self._frozen, runs)) * self.trunk_block + own

    def _frozen(self, run: Run) -> int:
        return self.depth - max(run.backbone.trainable_blocks, 1)

    def _own(self, run: Run, frozen: int) -> float:
        """For one image."""
        whole = self.depth - frozen - (run.backbone.features == "cls")
        step = max(self.own_step.get(name, 0) for name in ("simgcd", run.method.name, run.regularizer_name))
        trunk = frozen * self.own_block * run.reads_pixels
        forward = whole * self.own_block + self.own_step["simgcd"] / 3 + trunk
        epoch = 2 * (3 * whole * self.own_block + step + 1.5 * trunk) + run.views_before_epoch * forward
        return run.epochs * epoch + evaluation_count(run) * forward


def project(size: Size, steps: Settings, methods: Settings) -> Settings:
    prices, sizes, projected = Prices.of(size, steps, methods), Sizes(), {}
    recipes = {path.stem: path for path in sorted((ROOT / "recipes" / "paper").glob("[!_]*.yaml"))}
    for name, path in (recipes | {_WITHOUT_SPTNET: recipes["main-fine"]}).items():
        usual = load_recipe(path).runs
        if not tail_blocks(usual[0]):  # the steps were measured on a transformer with a trunk
            continue
        if name.startswith(("other-methods", "dinov2")):  # nor were these methods' or that backbone's
            continue
        row = projected[name] = {}
        for key, runs in (("seconds", usual), ("shared_seconds", load_recipe(path, {"train.shared_views": True}).runs)):
            cohorts = form_cohorts([run for run in runs if name != _WITHOUT_SPTNET or not run.reads_pixels])
            cached: set[str] = set()
            row[key] = sum(prices.cohort(cohort, sizes.images, cached) for cohort in cohorts)
        trained = [runs[0] for cohort in cohorts for runs in cohort.trainings]
        row |= {"runs": len(trained), "plain_seconds": sum(prices.plain(run, sizes.images(run)) for run in trained)}
    return projected


def projection_findings(projected: Settings) -> list[Finding]:
    findings = []
    for name, row in sorted(projected.items(), key=lambda item: item[1]["shared_seconds"] / item[1]["plain_seconds"]):
        findings.append(Finding(f"paper/{name}: {row['runs']} runs", row["plain_seconds"] / row["seconds"], "×"))
        saving = row["plain_seconds"] / row["shared_seconds"]
        findings.append(Finding("  with shared views", saving, "×", at_least=_TARGETS.get(name)))
    return findings + _on_an_h100()


def _on_an_h100() -> list[Finding]:
    """The plan's count of the work in Table 1, with shared views and in bfloat16."""
    runs = load_recipe("paper/main-fine", {"train.shared_views": True, "train.precision": "bf16"}).runs
    findings, sizes = [], Sizes()
    for name, target, own in (
        ("without SPTNet", 3, [run for run in runs if not run.reads_pixels]),
        ("whole", 12, runs),
    ):
        costs = [cohort_cost(cohort, sizes.images) for cohort in form_cohorts(own)]
        hours = [
            sum(_H100.seconds(cost, "bf16", 1) for cost in part) / 3600
            for part in (costs, [replace(cost, host_seconds=0, loading_seconds=0) for cost in costs])
        ]
        findings.append(Finding(f"Table 1 on an assumed H100: {name}", hours[0], " h", at_most=target))
        findings.append(Finding("  its arithmetic alone", hours[1], " h"))
    return findings
