"""Losses. Called with the types of its arguments, each gives a Relax function for `AppendLoss`."""

from typing import Any

from ....ir import BlockBuilder, Function, Type, Var
from .. import op


class Loss:
    """A subclass gives `_compute`, or a `__call__` of its own."""

    def __init__(self, loss_name: str, num_backbone_outputs: int, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f'the reduction must be "mean", "sum" or "none", not {reduction!r}')
        self._loss_name = loss_name
        self._reduction = reduction
        self.num_backbone_outputs = num_backbone_outputs

    def __call__(self, predictions: Any, targets: Any, weights: Any = None) -> Function:
        given = {"predictions": predictions, "targets": targets}
        if weights is not None:
            given["weights"] = weights
        params = [
            Var(name, each) if isinstance(each, Type) else Var(each.name_hint, each.ty)
            for name, each in given.items()
        ]
        builder = BlockBuilder()
        with builder.function(self._loss_name, params):
            with builder.dataflow():
                loss = builder.emit_output(self._compute(builder, *params))
            builder.emit_func_output(loss)
        function: Function = builder.get()[self._loss_name]
        return function

    def _compute(self, builder: BlockBuilder, *params: Any) -> Any:
        raise NotImplementedError

    def _with_reduction(self, terms: Any) -> Any:
        return terms if self._reduction == "none" else getattr(op, self._reduction)(terms)


class L1Loss(Loss):
    """Absolute differences."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("l1_loss", 1, reduction)

    def _compute(self, builder: BlockBuilder, *params: Any) -> Any:
        return self._with_reduction(op.abs(op.subtract(*params)))


class MSELoss(Loss):
    """Squared differences."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("mse_loss", 1, reduction)

    def _compute(self, builder: BlockBuilder, *params: Any) -> Any:
        error = builder.emit(op.subtract(*params))
        return self._with_reduction(op.multiply(error, error))


class CrossEntropyLoss(Loss):
    """Of logits, shaped [batch, classes], against the numbers of the right classes."""

    _name = "cross_entropy_loss"

    def __init__(self, reduction: str = "mean", ignore_index: int = -100) -> None:
        super().__init__(self._name, 1, reduction)
        self.ignore_index = ignore_index

    def _compute(self, builder: BlockBuilder, *params: Any) -> Any:
        # The classes are on the axis where nll_loss looks for them.
        axis = 1 if params[0].ty.ndim > 2 else -1
        return self._compare(builder.emit(op.nn.log_softmax(params[0], axis)), *params[1:])

    def _compare(self, scores: Any, targets: Any, weights: Any = None) -> Any:
        return op.nn.nll_loss(scores, targets, weights, self._reduction, self.ignore_index)


class CategoricalCrossEntropyLoss(CrossEntropyLoss):
    """The same against one-hot rows. Unless a class is ignored, it reduces over every element."""

    _name = "categorical_cross_entropy_loss"

    def _compare(self, scores: Any, targets: Any, weights: Any = None) -> Any:
        if self.ignore_index >= 0:
            return super()._compare(scores, op.argmax(targets, axis=1), weights)
        terms = op.multiply(op.negative(scores), op.astype(targets, scores.ty.dtype))
        return self._with_reduction(terms if weights is None else op.multiply(terms, weights))
