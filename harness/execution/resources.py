"""The data and backbones of a launch, each opened once."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.backbones.backbone import Backbone
from harness.backbones.loading import load_backbone
from harness.backbones.parts import Trunk
from harness.data.first_release import read_pool_as_first_released
from harness.data.held_out import HeldOut
from harness.data.images import Images
from harness.data.opening import open_split, read_pool, read_test_pool
from harness.data.pool import Pool
from harness.data.split import Split, images_before_splitting
from harness.data.validation_split import with_stand_ins
from harness.errors import InputError, Problem
from harness.execution.device_health import device_memory
from harness.planning.cohorts import Cohort, backbone_key, most_views, pool_key, split_key
from harness.planning.estimates import MOST_RESIZED_BYTES, Cost, cohort_cost
from harness.recipe import Run
from harness.runtime.devices import Machine
from harness.scoring.selection import RULES
from harness.training.view_feed import Feed
from harness.training.view_pool import ViewPool


@dataclass(eq=False)
class Resources:
    machine: Machine
    # What has been warned of, since a search checks its runs many times.
    warnings: set[str] = field(default_factory=set)
    # To open a run of the first release as it was trained: the checksum that it recorded of its backbone.
    first_release_weights: str = ""
    _opened: dict[tuple[str, str], Any] = field(default_factory=dict)

    def _once(self, kind: str, key: str, make: Any) -> Any:
        """A refusal is remembered too, so that a grid does not ask an unreachable hub for each of its runs."""
        if (kind, key) not in self._opened:
            try:
                self._opened[kind, key] = make()
            except InputError as error:
                self._opened[kind, key] = error
        if isinstance(self._opened[kind, key], InputError):
            raise self._opened[kind, key].with_traceback(None)
        return self._opened[kind, key]

    def pool(self, run: Run) -> Pool:
        read = read_pool_as_first_released if self.first_release_weights else read_pool
        return self._once("pool", pool_key(run), lambda: read(run))

    def split(self, run: Run) -> Split:
        def make() -> Split:
            whole = open_split(run, self.pool(run))
            return with_stand_ins(whole, run.hold_out, run.dataset.task) if run.hold_out else whole

        return self._once("split", split_key(run), make)

    def held_out(self, run: Run) -> HeldOut | None:
        """The images that the task is scored on, or else the test split if an authors' rule reads it."""

        def read() -> HeldOut:
            if pool := read_test_pool(run):
                return HeldOut.of(pool, self.split(run).class_names)
            message = f"the authors' rule for {run.method.name} reads a test split, and this data has none"
            raise InputError(Problem(message, "Use selection: last, or data with a test split.", "method.selection"))

        is_read = run.selection_rule and RULES[run.selection_rule].reads_test_split
        return self.split(run).test or (self._once("test", split_key(run), read) if is_read else None)

    def data_summary(self, run: Run) -> dict[str, Any]:
        summary, held_out = self._once("summary", split_key(run), self.split(run).summary), self.held_out(run)
        return summary | ({"test_fingerprint": held_out.fingerprint} if held_out else {})

    def backbone(self, run: Run) -> Backbone:
        return self._once(
            "backbone", backbone_key(run), lambda: load_backbone(run.backbone, self.first_release_weights)
        )

    def inputs(self, run: Run) -> tuple[dict[str, Any], str]:
        """What, besides its key, decides a run's record: the data's summary and the weights' checksum."""
        return self.data_summary(run), self.backbone(run).checksum

    def cost(self, cohort: Cohort) -> Cost:
        return cohort_cost(cohort, lambda run: len(self.split(run).truth))

    def trunk(self, run: Run) -> Trunk:
        return Trunk.of(self.backbone(run), run.backbone)

    def feed(self, run: Run, held_out: HeldOut | None = None, crops_by_position: bool = False) -> Feed:
        source = held_out or self.split(run).training
        feed = Feed(run, source.images, self.trunk(run), self.machine, crops_by_position, self._room_for_images)
        # A cohort that shares its views has such a feed for each split and trunk, and uses it only to evaluate.
        return replace(feed, keeps_loaders=not run.shares_views)

    def pooled_images(self, run: Run) -> Images:
        """Those whose views it shares. They include what its own split leaves out."""
        most = run.dataset.max_per_class if run.reader.facts["has_truth"] else None
        return self._once("pooled", f"{pool_key(run)} {most}", lambda: images_before_splitting(self.pool(run), most))

    def view_pool(self, runs: list[Run]) -> ViewPool:
        """For one cohort's runs."""
        depths = {run: self.trunk(run).depth or 0 for run in runs}
        run = max(runs, key=depths.__getitem__)
        feed = Feed(max(runs, key=lambda one: one.epochs), self.pooled_images(run), self.trunk(run), self.machine)
        return ViewPool(replace(feed, room=self._room_for_images), depths.values(), max(map(most_views, runs)))

    @property
    def _room_for_images(self) -> float:
        return min(MOST_RESIZED_BYTES, device_memory(self.machine.device) / 8)
