"""`relax.training`: losses, optimizers, and a loop that runs what `SetupTrainer` derives."""

from ....transform import PASSES
from ..._names import absent
from . import loss, optimizer
from .setup_trainer import SetupTrainer
from .trainer import Trainer

AppendLoss = PASSES["AppendLoss"]
__all__ = ["AppendLoss", "SetupTrainer", "Trainer", "loss", "optimizer"]
__getattr__ = absent(__name__)
