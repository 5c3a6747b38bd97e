"""What all the parts of a report share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Basis = Literal["measured", "counted", "estimated"]


class Record(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)
