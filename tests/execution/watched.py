"""A plug-in that lets a test catch a worker in the middle of its work. What it returns never depends on that."""

import os
import time
from pathlib import Path

from torch import nn

from harness.runtime import stopping


class Watched(nn.Module):
    was_held = False

    def forward(self, features, context):
        if folder := os.environ.get("BIA_TEST_WATCH"):
            with Path(folder, "steps").open("a") as steps:
                print(context.step, file=steps)
            if context.epoch == 2 and Path(folder, "hold").exists() and not self.was_held:
                self.was_held, mark = True, Path(folder, f"{os.getpid()}.held")
                mark.write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
                while mark.exists() and Path(folder, "hold").exists() and stopping._requested is None:
                    time.sleep(0.05)
        return features.square().mean()
