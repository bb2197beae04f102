"""`meta_schedule`. Nothing is tuned: a build schedules by rule, so a database is always empty."""

from collections.abc import Mapping
from typing import Any

from ...ir.schedule import Schedule
from .._names import absent, alias
from ..driver import build


class Database:
    def __init__(self, *unused: Any, **options: Any) -> None:
        pass

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *unused: object) -> None:
        pass

    def __len__(self) -> int:
        return 0

    def get_all_tuning_records(self) -> list[Any]:
        return []


JSONDatabase = MemoryDatabase = UnionDatabase = OrderedUnionDatabase = Database


def tune_tir(*unused: Any, **options: Any) -> Database:
    return Database()


tune_relax = tune_tasks = tune_tir


def extract_tasks(*unused: Any, **options: Any) -> list[Any]:
    return []


def compile_tir(database: Database, mod: Any, target: Any) -> Schedule:
    """Gives a schedule with no steps, whose kernel a build then schedules."""
    return Schedule(mod)


def compile_relax(
    database: Database, mod: Any, target: Any, params: Mapping[str, Any] | None, **unused: Any
) -> Any:
    if params:
        mod = mod.clone()
        mod["main"] = mod["main"].bind_params(params)
    return build(mod, target)


alias(__name__, "database relax_integration tir_integration")
__getattr__ = absent(__name__)
