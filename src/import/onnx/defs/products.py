"""Matrix products and determinants."""


@operator(1)
def MatMul(A, B):
    return A @ B


@operator(1)
def Gemm(A, B, C=None, *, alpha=1.0, beta=1.0, transA=0, transB=0, broadcast=0):
    assert B.ndim == 2, "B must be a matrix"
    y = transpose_if(A, transA) @ transpose_if(B, transB)
    if beta == 0:
        C = None
    if is_float(y) or (alpha == 1 and beta == 1):
        return add_given(y * alpha, C and C * beta)
    return as_tensor(add_given(to_wide_float(y) * alpha, C and to_wide_float(C) * beta), y)


@operator(12)
def Einsum(*inputs, equation):
    return R.einsum(inputs, equation)


@operator(11)
def Det(X):
    return as_tensor(R.relaxc.determinant(widen(X)), X)
