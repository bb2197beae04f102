"""Operators that ONNX has dropped from its standard domain, and ONNX Runtime still runs."""


@operator(1)
def Affine(X, *, alpha=1.0, beta=0.0):
    return X * alpha + beta


@operator(1)
def Scale(X, *, scale=1.0):
    return X * scale


@operator(1)
def ScaledTanh(X, *, alpha, beta):
    return R.tanh(X * beta) * alpha


@operator(1)
def ParametricSoftplus(X, *, alpha, beta):
    return Softplus(X * beta) * alpha


@operator(1)
def ImageScaler(X, *, scale=1.0, bias=None):
    return add_given(X * scale, vector_on_axis(as_tensor(bias or None, X), 1, X.ndim))


@operator(1)
def Crop(X, *, border, scale=None):
    left, top, right, bottom = border
    height, width = scale or [X.shape[2] - top - bottom, X.shape[3] - left - right]
    assert min(min(left, top), min(height, width)) >= 0, "a border is negative or too wide"
    assert top + height <= X.shape[2] and left + width <= X.shape[3], "the crop leaves the image"
    return Slice(X, [top, left], [top + height, left + width], [2, 3])


@operator(1)
def DynamicSlice(data, starts, ends, axes=None):
    return Slice(data, starts, ends, axes)


@operator(1)
def MemcpyFromHost(X):
    return X


@operator(1)
def MemcpyToHost(X):
    return X
