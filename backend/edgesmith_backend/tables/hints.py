"""A hint for SQLite's query planner, which has no statistics and takes every indexed value to be rare."""

from typing import Any, TypeVar

from sqlalchemy import SQLColumnExpression
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

T = TypeVar("T")


class Unindexed(FunctionElement[T]):
    """A column in a condition that most rows meet, so that its index must not lead the search."""

    inherit_cache = True

    def __init__(self, column: SQLColumnExpression[T]) -> None:
        super().__init__(column)
        self.type = self.clauses.clauses[0].type


@compiles(Unindexed)
def _compile(element: Unindexed[Any], compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"+{column}" if compiler.dialect.name == "sqlite" else column
