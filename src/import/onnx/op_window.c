// Convolution and pooling.
#include "import/onnx/import.h"

// Sets n, strides, dilations and spans from X and kernel.
#define GEOMETRY                                                                            \
  "n = X.ndim - 2;"                                                                         \
  "check(1 <= n and n <= 3, 'the input must have 1, 2 or 3 spatial axes');"                 \
  "strides = strides or [1] * n; dilations = dilations or [1] * n;"                         \
  "each(check(s > 0 and d > 0 and k > 0, 'sizes, strides and dilations must be positive')," \
  "     s=strides, d=dilations, k=kernel);"                                                 \
  "spans = each((k - 1) * d + 1, k=kernel, d=dilations);"
#define KERNEL_OF_W                                                                         \
  "kernel = W.shape[2:];"                                                                   \
  "each(check(a == b, 'kernel_shape differs from the weights'), a=kernel_shape or kernel, " \
  "b=kernel);"
#define POOL_WINDOW "X; kernel_shape, ceil_mode=0, " WINDOW_ATTRIBUTES

static const OnnxOp rows[] = {
    {"padding_mode", 0, "",
     "mode = auto_pad if auto_pad != '' else 'NOTSET';"
     "choice(mode, 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER')"},
    {"shared_out", 0, "totals, extra_first",
     "small = each(t // 2, t=totals); large = each(t - t // 2, t=totals);"
     "large + small if extra_first else small + large"},
    {"window_pads", 0, "",
     "mode = padding_mode();"
     "shared_out(each(most((ceiling(d, s) - 1) * s + k - d, 0), d=X.shape[2:], s=strides, k=spans),"
     "           mode == 3) if mode >= 2 else pads if pads and mode == 0 else [0] * (2 * n)"},
    // Gives the operand and its padding attribute. Padding that depends on a size, or whose value
    // is a tensor, is done apart.
    {"prepadded", 0, "x, pads, value",
     "[x, pads] if fixed(pads) and not is_tensor(value) else "
     "    [Pad(x, pads, value, range(2, x.ndim)), [0] * len(pads)]"},

    {"Conv", 1, "X, W, B=None; " CONV_ATTRIBUTES,
     "(convolved_bytes(X, W) or convolved(X, W, None)) + along(B, 1, X.ndim)"},
    {"convolved", 0, "X, W, out_dtype=None, filler=None",
     KERNEL_OF_W GEOMETRY "x, pads = prepadded(X, window_pads(), filler or 0);"
                          "op = ['nn.conv1d', 'nn.conv2d', 'nn.conv3d'][n - 1];"
                          "op(x, W, strides, pads, dilations, group, out_dtype=out_dtype)"},
    {"ConvTranspose", 1, "X, W, B=None; output_padding=None, output_shape=None, " CONV_ATTRIBUTES,
     KERNEL_OF_W GEOMETRY
     "extra = output_padding or [0] * n; mode = padding_mode();"
     "full = each((d - 1) * s + k + e, d=X.shape[2:], s=strides, k=spans, e=extra);"
     "wanted = output_shape[-n:] if output_shape else "
     "         mode >= 2 and each(d * s, d=X.shape[2:], s=strides);"
     "excess = wanted and each(f - w, f=full, w=wanted);"
     "pads = each(p + least(e, 0), p=shared_out(each(most(e, 0), e=excess), mode != 2),"
     "            e=[0] * n + excess) if wanted else pads if pads and mode == 0 else [0] * (2 * n);"
     "inner = each(most(p, 0) if fixed(p) else 0, p=pads);"
     "op = ['nn.conv1d_transpose', 'nn.conv2d_transpose', 'nn.conv3d_transpose'][n - 1];"
     "y = op(X, W, strides, inner, extra, dilations, group);"
     "Pad(y, each(i - p, i=inner, p=pads), 0, range(2, X.ndim)) + along(B, 1, X.ndim)"},
    // Each column's block is the kernel of a transposed convolution that copies it.
    {"Col2Im", 18, "X, image_shape, block_shape; strides=None, dilations=None, pads=None",
     "image = named(image_shape); block = named(block_shape); n = len(image);"
     "strides = strides or [1] * n; dilations = dilations or [1] * n; pads = pads or [0] * (2 * n);"
     "counts = named(each((d + a + b - (k - 1) * e - 1) // s + 1, d=image, a=pads[:n], b=pads[n:],"
     "                    k=block, e=dilations, s=strides));"
     "x = reshape(X, [X.shape[0], X.shape[1] // volume(block)] + block + counts);"
     "relaxc.fold_windows(x, image, strides, dilations, pads[:n])"},

    {"MaxPool", 1, POOL_WINDOW ", storage_order=0",
     "kernel = kernel_shape;" GEOMETRY
     "given = window_pads(); x, pads = prepadded(X, given, lowest(X));"
     "op = ['nn.max_pool1d', 'nn.max_pool2d', 'nn.max_pool3d'][n - 1];"
     "y = op(x, kernel, strides, pads, dilations, ceil_mode and padding_mode() < 2);"
     "y if outputs == 1 else "
     "[y, relaxc.max_pool_indices(X, y, kernel, strides, dilations, given[:n], storage_order)]"},
    {"averaged", 0, "X, count_pad",
     "kernel = kernel_shape;" GEOMETRY
     "given = window_pads(); op = ['nn.avg_pool1d', 'nn.avg_pool2d', 'nn.avg_pool3d'][n - 1];"
     "y = window_means(X);"
     "y if fixed(given) or count_pad else y / window_means(ones([1, 1] + X.shape[2:], X.dtype))"},
    {"window_means", 0, "x",
     "x, pads = prepadded(x, given, 0);"
     "op(x, kernel, strides, pads, dilations, ceil_mode and padding_mode() < 2, count_pad)"},
    {"AveragePool", 1, POOL_WINDOW ", count_include_pad=0", "averaged(X, count_include_pad)"},
    // Padding to the end of the last window first makes every mean one over the whole kernel.
    {"LpPool", 1, POOL_WINDOW ", p=2",
     "kernel = kernel_shape;" GEOMETRY "pads = window_pads(); sizes = averaged(X, True).shape[2:];"
     "after = each(most((m - 1) * s + k - d - b, 0), m=sizes, s=strides, k=spans, d=X.shape[2:],"
     "             b=pads[:n]);"
     "y = AveragePool(Pad(abs(widen(X)) ** p, pads[:n] + after, 0, range(2, X.ndim)),"
     "                kernel_shape=kernel, strides=strides, dilations=dilations);"
     "tensor((y * volume(kernel)) ** (1 / p), X)"},
    {"GlobalAveragePool", 1, "X", "mean(X, range(2, X.ndim), True)"},
    {"GlobalMaxPool", 1, "X", "max(X, range(2, X.ndim), True)"},
    {"GlobalLpPool", 1, "X; p=2",
     "tensor(sum(abs(widen(X)) ** p, range(2, X.ndim), True) ** (1 / p), X)"},
    {"MaxUnpool", 9, "X, I, output_shape=None; kernel_shape, strides=None, pads=None",
     "n = X.ndim - 2; pads = pads or [0] * (2 * n);"
     "dims = named(output_shape or X.shape[:2] + each("
     "    (d - 1) * s + k - a - b, d=X.shape[2:], s=strides or [1] * n, k=kernel_shape,"
     "    a=pads[:n], b=pads[n:]));"
     "reshape(scatter_elements(zeros([volume(dims)], X.dtype), flatten(I), flatten(X)), dims)"},
};
ONNX_FAMILY(window, rows);
