"""Renders the Jinja templates in which kernels and bundle files are written."""

import contextlib
import functools
import sys
import zlib
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from edgesmith.codegen import text


class _Bytecode(jinja2.FileSystemBytecodeCache):
    """Compiled templates, kept as Python keeps compiled modules: in __pycache__, if that may be written."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with contextlib.suppress(OSError):
                super().dump_bytecode(bucket)


@functools.cache
def _bytecode() -> _Bytecode:
    # Jinja checks only a template's own text, but the settings and the filters shape its code too.
    stamp = zlib.crc32(Path(__file__).read_bytes() + Path(text.__file__).read_bytes())
    return _Bytecode(str(Path(__file__).with_name("__pycache__")), f"%s.{jinja2.__version__}-{stamp:x}.jinja")


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        bytecode_cache=_bytecode(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=text.comment, c_type=text.c_type, literal=text.literal, string_literal=text.string_literal
    )
    return environment


def load(template: Path) -> jinja2.Template:
    return _environment(template.parent).get_template(template.name)


def render(template: Path, **values: Any) -> str:
    return load(template).render(**values)


def render_body(template: Path, **values: Any) -> str:
    """A function's body, indented by its braces whatever the template's own nesting."""
    lines, depth = [], 1
    for line in filter(None, map(str.strip, render(template, **values).splitlines())):
        lines.append("    " * (depth - line.startswith("}")) + line)
        depth += line.count("{") - line.count("}")
    return "\n".join(lines)
