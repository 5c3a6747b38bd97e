"""The part of a report that a target defines. It is stored under the target's name, as in `report.opencl`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import ConfigDict, GetJsonSchemaHandler, TypeAdapter, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from edgesmith.registry import BUILT_IN, specs
from edgesmith.report.record import Record


class Section(Record):
    def summary(self) -> list[str]:
        """Lines that the CLI prints after the figures that all targets have."""
        return []


class BuildSection(Section):
    def device_ram_bytes(self) -> int:
        """What the build uses of the device's own memories, beyond the arena."""
        return 0

    def device_program_bytes(self) -> int:
        """The device's program in flash, for a report whose `memory.code_bytes` leaves it out."""
        return 0


class RunSection(Section):
    """What a target adds to the report of a run."""


S = TypeVar("S", bound=Section)


class Extensible(Record):
    """A record to which targets add fields. It also keeps those of a plug-in that is no longer installed."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def added_fields(cls) -> Mapping[str, Any]:
        """The type of each field that an installed target adds."""
        raise NotImplementedError

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core)
        own = handler.resolve_ref_schema(schema)
        own.pop("additionalProperties", None)
        for name, kind in cls.added_fields().items():
            own["properties"][name] = handler(TypeAdapter(kind | None).core_schema)
        return schema


class WithSections(Extensible):
    section_kind: ClassVar[Literal["build_section", "run_section"]]

    @classmethod
    def added_fields(cls) -> Mapping[str, Any]:
        return {name: kind for name, spec in specs().items() if (kind := getattr(spec, cls.section_kind))}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = super().__get_pydantic_json_schema__(core, handler)
        handler.resolve_ref_schema(schema)["required"] += [
            name for name in cls.added_fields() if name in BUILT_IN
        ]
        return schema

    @model_validator(mode="after")
    def _parse_sections(self) -> Self:
        """A built-in target's section is null where it is absent. A plug-in's is left out, so that installing
        one changes no other bundle."""
        extra = self.model_extra
        assert extra is not None
        for name, kind in self.added_fields().items():
            value = extra.pop(name, None)
            if value is not None or name in BUILT_IN:
                extra[name] = None if value is None else kind.model_validate(value)
        return self

    def sections(self, kind: type[S]) -> list[S]:
        return [value for value in (self.model_extra or {}).values() if isinstance(value, kind)]
