# Layouts through tuples, casts, symbolic shapes and rarer operators.
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 2, 4, 4), "float32"), w: R.Tensor((2, 2, 1, 1), "float32"), g: R.Tensor((2,), "float32")):
        n, h = T.int64(), T.int64()
        with R.dataflow():
            a = R.nn.conv2d(x, w)
            b = R.match_cast(a, R.Tensor((n, 2, h, 4), "float32"))
            pair = (a, a)
            c = R.concat(pair, axis=1)
            d = R.nn.leakyrelu(a)
            e = R.ewise_fma(d, a, x)
            f = R.where(R.less(e, a), a, d)
            i = R.nn.log_softmax(a, axis=1)
            j = R.repeat(a, 2, axis=2)
            k = R.tile(a, [2, 1])
            l = R.nn.pad(a, [0, 0, 0, 0, 1, 1, 0, 0])
            m = R.nn.rms_norm(a, g, axes=[1])
            o = R.sum(a, axis=[2, 3])
            p = R.nn.conv2d_transpose(a, w)
            q = R.argmax(a, axis=1)
            r = R.nn.gelu(a)
            s = R.nn.prelu(a, g)
            t = R.nn.instance_norm(a, g, g, channel_axis=1, axes=[2, 3])
            u = R.cumsum(R.gather_elements(a, R.zeros((n, 1, 4, 4), "int64"), axis=1), axis=1)
            v = R.nn.silu(R.power(R.abs(a), a))
            y = R.split(a, 2, axis=1)
            z = R.nn.softplus(a)
            R.output(b, c, f, i, j, k, l, m, o, p, q, r, s, t, u, v, y, z)
        return (b, c, f, i, j, k, l, m, o, p, q, r, s, t, u, v, y, z)
