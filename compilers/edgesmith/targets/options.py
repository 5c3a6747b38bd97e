"""The targets' own options, which users write in one flat namespace with those of `CompileOptions`."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import create_model
from pydantic.fields import FieldInfo

from edgesmith.errors import OptionError
from edgesmith.options import CompileOptions, Flag
from edgesmith.registry import BUILT_IN, get_spec, specs

# On the command line, the empty list.
_EMPTY = "none"


@dataclass(frozen=True)
class TargetOption:
    """An option that only some targets take, and its form on the command line."""

    name: str
    field: FieldInfo
    targets: list[str]

    @property
    def hints(self) -> Flag:
        return next((each for each in self.field.metadata if isinstance(each, Flag)), Flag())

    @property
    def default(self) -> Any:
        return self.field.get_default(call_default_factory=True)

    @property
    def kind(self) -> Any:
        """The field's type without None and without parameters, such as `bool`, `list` or `Literal`."""
        bare = _bare(self.field.annotation)
        return get_origin(bare) or bare

    @property
    def choices(self) -> dict[str, Any]:
        """The values of a `Literal`, or of a list of them, by their text in lower case."""
        item = _bare(self.field.annotation)
        item = get_args(item)[0] if get_origin(item) is list else item
        return {str(value).lower(): value for value in get_args(item)} if get_origin(item) is Literal else {}

    @property
    def flag(self) -> str:
        """The flag that changes it from its default."""
        return f"--{'no-' * (self.default is True)}{self.name.replace('_', '-')}"

    @property
    def metavar(self) -> str:
        listed = (
            f"{','.join(self.choices) or 'A,B'}|{_EMPTY}" if self.kind is list else "|".join(self.choices)
        )
        return self.hints.metavar or listed or {int: "N", float: "X", dict: "JSON"}.get(self.kind, "TEXT")

    def from_flag(self, given: Any) -> Any:
        """The value that the flag's text stands for. The options model then checks it, and converts numbers."""
        if self.kind is list:
            items = re.findall(r"[^\s,;+]+" if self.choices else r"[^,]+", ",".join(given))
            return [] if [item.lower() for item in items] == [_EMPTY] else list(map(self._chosen, items))
        if self.kind is dict:
            try:
                return json.loads(given)
            except ValueError as error:
                raise OptionError(f"{self.flag} takes a JSON object: {error}.") from None
        return self._chosen(given)

    def to_flag(self, value: Any) -> list[str]:
        """The words of a command line that give it this value, which is not its default."""
        if isinstance(value, bool):
            return [self.flag if value or self.default else self.flag.replace("--", "--no-", 1)]
        if isinstance(value, list):
            return [self.flag, ",".join(map(str, value)) or _EMPTY]
        return [self.flag, json.dumps(value) if isinstance(value, dict) else str(value)]

    def _chosen(self, text: Any) -> Any:
        return self.choices.get(str(text).strip().lower(), text)


def _bare(annotation: Any) -> Any:
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    return annotation


def target_options() -> dict[str, TargetOption]:
    """Those of every installed target, by name."""
    found: dict[str, TargetOption] = {}
    for target, spec in specs().items():
        for name, field in spec.own_options.items():
            found.setdefault(name, TargetOption(name, field, [])).targets.append(target)
    return found


def own_option_names(target: str) -> list[str]:
    """The target's own options, but for those that only tuning sets."""
    return [
        name for name, each in target_options().items() if target in each.targets and not each.hints.tuned
    ]


def tuned_option_names() -> list[str]:
    return ["tuning", *(name for name, each in target_options().items() if each.hints.tuned)]


def flat_model() -> type[CompileOptions]:
    """A model with the options of every target, for a request that may name any of them."""
    fields: dict[str, Any] = {
        name: (option.field.annotation, option.field) for name, option in target_options().items()
    }
    return create_model("CompileOptions", __base__=CompileOptions, __doc__=CompileOptions.__doc__, **fields)


def foreign_options(target: str, values: Mapping[str, Any]) -> list[TargetOption]:
    """The options among `values` that only other targets take."""
    own = get_spec(target).options.model_fields
    others = [name for name in values if name not in own]
    known = target_options() if others else {}
    return [known[name] for name in others if name in known]


def without_foreign(target: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """A target's share of options that were given to several targets at once."""
    foreign = {option.name for option in foreign_options(target, values)}
    return {name: value for name, value in values.items() if name not in foreign}


def check_taken(targets: Iterable[str], values: Mapping[str, Any]) -> None:
    """Refuses an option that is set, but would do nothing on any of these targets."""
    names = list(dict.fromkeys(targets))
    for option in foreign_options(names[0], values):
        is_set = values[option.name] != option.default
        if is_set and not option.hints.harmless and set(names).isdisjoint(option.targets):
            owners = " and ".join(option.targets)
            flag = f"{option.name}, which --tuning copies," if option.hints.tuned else option.flag
            raise OptionError(f"{flag} is for {owners}, not {' or '.join(names)}. Leave it out.")


def parse_options(target: str, values: Mapping[str, Any]) -> CompileOptions:
    """Gives the target's own model. Another target's option may be there at its default, as in any report."""
    check_taken([target], values)
    return get_spec(target).options.parse(without_foreign(target, values))


def as_reported(options: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 of a report has the options of all built-in targets. Plug-ins change only their own reports."""
    fields = (each for target in BUILT_IN for each in get_spec(target).own_options.items())
    return dict(options) | {name: field.default for name, field in fields if name not in options}
