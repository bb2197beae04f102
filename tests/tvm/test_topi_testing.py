"""The NumPy references of `topi.testing` agree with the operators."""

import numpy as np
import pytest

import relaxc
from relaxc.tvm import relax
from relaxc.tvm.topi import testing


def run(operator, *args, **keywords):
    given = [relax.const(each) if isinstance(each, np.ndarray) else each for each in args]
    builder = relax.BlockBuilder()
    with builder.function("main", []):
        builder.emit_func_output(builder.emit(operator(*given, **keywords)))
    return relaxc.interpret(builder.get())["main"]()


def test_slices_and_grids():
    x = np.arange(24, dtype="float32").reshape(4, 2, 3)
    sliced = testing.strided_slice_python(x, [-1, 1], [0, 3], [-1, 2], axes=[2, 0])
    np.testing.assert_array_equal(sliced, x[1:3:2, :, :0:-1])
    sized = testing.strided_slice_python(x, [1, 1], [2, -1], None, "size")
    np.testing.assert_array_equal(sized, x[1:3, 1:])
    grid = run(relax.op.image.affine_grid, x, (3, 5))
    np.testing.assert_allclose(testing.affine_grid_python(x, (3, 5)), grid, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"force_suppress": True, "top_k": 9, "max_output_size": 4},
        {"return_indices": False},
        {"return_indices": False, "invalid_to_bottom": True},
        {"soft_nms_sigma": 0.3, "score_threshold": 0.3},
    ],
)
def test_suppression(options):
    boxes = np.random.default_rng(0).random((2, 20, 6), "float32")
    boxes[..., 0] = np.floor(boxes[..., 0] * 3) - 1
    count, boxes_left, places = valid = testing.get_valid_counts_python(boxes, 0.2)
    for got, wanted in zip(run(relax.op.vision.get_valid_counts, boxes, 0.2), valid, strict=True):
        np.testing.assert_array_equal(got, wanted)
    given, options = (boxes_left, count, places), {"iou_threshold": 0.2, **options}
    results = run(relax.op.vision.non_max_suppression, *given, **options)
    for got, wanted in zip(
        results, testing.non_max_suppression_python(*given, **options), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)
