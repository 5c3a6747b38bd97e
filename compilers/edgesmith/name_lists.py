"""Names in one line of text, with commas between. As in CSV, a name that holds a comma stands in double quotes."""

import re
from collections.abc import Iterable

_NAME = re.compile(r'\s*"((?:[^"]|"")*)"\s*,|([^,]*),')


def split_names(text: str | None) -> list[str]:
    if not text:
        return []
    return [quoted.replace('""', '"') or bare.strip() for quoted, bare in _NAME.findall(f"{text},")]


def join_names(names: Iterable[str]) -> str:
    return ",".join(map(_quote, names))


def _quote(name: str) -> str:
    is_plain = name == name.strip() and name.isprintable() and not {",", '"'} & set(name)
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))
