"""`tvm.s_tir`, once part of `tvm.tir`: schedules."""

from ...ir.schedule import BlockRV, LoopRV, Schedule, ScheduleError, Trace
from ...ir.schedule import BlockRV as SBlockRV
from .._names import absent, alias

alias(__name__, "schedule")
__getattr__ = absent(__name__)
