"""What each paper recipe would save, from the measured steps. Clustering and start-up are left out of both sides.

Work is counted in passes of one view through one block. A backward pass counts twice where the block is
trained, and once where gradients only go through it.
"""

from dataclasses import dataclass

from benchmarks.speed.findings import Finding
from benchmarks.speed.processes import ROOT
from benchmarks.speed.sizes import Settings, Size
from harness.planning.cohorts import Cohort, form_cohorts, tail_blocks, trunk_key
from harness.planning.estimates import evaluation_count
from harness.planning.plan import Sizes
from harness.planning.shapes import Shape
from harness.recipe import Run, load_recipe


@dataclass(frozen=True)
class Prices:
    """Seconds for one view: in a block of the plain loop, in one of the trunk, and in each method's own step."""

    depth: int
    plain_block: float
    trunk_block: float
    own_step: dict[str, float]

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
            {name: seconds / views for name, seconds in own.items()},
        )

    def plain(self, run: Run, images: int) -> float:
        """It evaluates only the unlabelled images, which are about three quarters."""
        blocks = run.backbone.trainable_blocks
        # Half of SPTNet's steps train the prompts, through every block.
        backward = (self.depth + 2 * blocks) / 2 if run.reads_pixels else 2 * blocks
        epoch = 2 * (self.depth + backward) + run.views_before_epoch * self.depth
        return images * (run.epochs * epoch + 0.75 * evaluation_count(run) * self.depth) * self.plain_block

    def cohort(self, cohort: Cohort, images: int, cached: set[str]) -> float:
        runs, leader = [runs[0] for runs in cohort.trainings], cohort.leader
        views = 0
        if not leader.reads_pixels:
            passes = sum({run.views_before_epoch for run in runs})
            views = max(run.epochs for run in runs) * (2 + passes) + (trunk_key(leader) not in cached)
            cached.add(trunk_key(leader))
        frozen = self.depth - max(leader.backbone.trainable_blocks, 1)
        return images * (views * frozen * self.trunk_block + sum(self._own(run, frozen) for run in runs))

    def _own(self, run: Run, frozen: int) -> float:
        """For one image. Blocks of a run's own that work on every token are priced as the plain loop's."""
        whole = self.depth - frozen - (run.backbone.features == "cls")
        step = max(self.own_step.get(name, 0) for name in ("simgcd", run.method.name, run.regularizer_name))
        trunk = frozen * self.plain_block * run.reads_pixels
        forward = whole * self.plain_block + self.own_step["simgcd"] / 3 + trunk
        epoch = 2 * (3 * whole * self.plain_block + step + 1.5 * trunk) + run.views_before_epoch * forward
        return run.epochs * epoch + evaluation_count(run) * forward


def project(size: Size, steps: Settings, methods: Settings) -> Settings:
    prices, sizes, projected = Prices.of(size, steps, methods), Sizes(), {}
    for path in sorted((ROOT / "recipes" / "paper").glob("[!_]*.yaml")):
        cohorts, cached = form_cohorts(load_recipe(path).runs), set()
        if not tail_blocks(cohorts[0].leader):  # the steps were measured on a transformer with a trunk
            continue
        trained = [runs[0] for cohort in cohorts for runs in cohort.trainings]
        projected[path.stem] = {
            "runs": len(trained),
            "cohorts": len(cohorts),
            "plain_seconds": sum(prices.plain(run, sizes.images(run)) for run in trained),
            "seconds": sum(prices.cohort(cohort, sizes.images(cohort.leader), cached) for cohort in cohorts),
        }
    return projected


def projection_findings(projected: Settings) -> list[Finding]:
    findings = [
        Finding(
            f"paper/{name}: {row['runs']} runs in {row['cohorts']} cohorts", row["plain_seconds"] / row["seconds"], "×"
        )
        for name, row in projected.items()
    ]
    return sorted(findings, key=lambda finding: -finding.value)
