"""The `report` section of a recipe."""

from pydantic import BaseModel, ConfigDict


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    against: str = "none"
