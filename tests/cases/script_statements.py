# expect: ok
# run: collatz(np.array([1, 6, 27], "int32")) == np.array([0, 8, 111], "int32")
# run: vectors(np.arange(8, dtype="float32")) == np.array([3, 2, 1, 0, 8, 10, 12, -1], "float32")
# run: tiles(np.arange(16, dtype="float32").reshape(4, 4)) == np.array([[10, 18], [42, 50]], "float32")
# run: strided(np.arange(10, dtype="int64")) == np.array([12, -4, 3, 2], "int64")
# run: helper(np.array([1, 2], "float32")) == np.array([3, 6], "float32")
# Today's TensorIR, statement by statement.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(private=True)
    def count_steps(A: T.Buffer((3,), "int32"), B: T.Buffer((3,), "int32")):
        for i in T.parallel(3):
            x = A[i]
            steps: T.int32 = 0
            while x != 1:
                assert x > 0, "the sequence left the positive numbers"
                x = x // 2 if x % 2 == 0 else 3 * x + 1
                steps += 1
            B[i] = steps

    @T.prim_func(private=True)
    def lanes(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        held = T.alloc_buffer((2,), "float32x4", scope="local")
        held[0] = A[T.Ramp(0, 1, 4)]
        B[0:4] = T.Shuffle([held[0]], [3, 2, 1, 0])
        B[7] = T.float32(-1)
        mask: T.let = T.Ramp(0, 1, 4) < T.Broadcast(3, 4)
        held[1] = T.masked_load("float32x4", A, T.Ramp(4, 1, 4), mask)
        T.masked_store(B, held[1] * T.Broadcast(T.float32(2), 4), T.Ramp(4, 1, 4), mask)

    @T.prim_func(private=True, s_tir=True)
    def tile_sums(A: T.Buffer((4, 4), "float32"), B: T.Buffer((2, 2), "float32")):
        for i, j in T.grid(2, 2):
            with T.sblock("tile"):
                vi, vj = T.axis.remap("SS", [i, j])
                T.reads(A[vi * 2 : vi * 2 + 2, vj * 2 : vj * 2 + 2])
                T.writes(B[vi, vj])
                tile = T.match_buffer(A[vi * 2 : vi * 2 + 2, vj * 2 : vj * 2 + 2], (2, 2))
                for k in range(5):
                    with T.sblock("sum"):
                        vk = T.axis.reduce(4, k)
                        T.where(k < 4)
                        with T.init():
                            B[vi, vj] = 0.0
                        B[vi, vj] = B[vi, vj] + tile[vk >> 1, vk & 1]

    @T.prim_func(private=True)
    def jumps(A: T.Buffer((10,), "int64"), B: T.Buffer((4,), "int64")):
        grid = T.decl_buffer((2, 5), "int64", data=A.data)
        total: T.int64 = 0
        for i in range(1, 10, 2):
            if i == 1:
                continue
            elif A[i] > 7 or not i < 8:
                break
            total = total + A[i] - 1
        B[0] = total
        B[1] = -grid[1, 2] // 2
        B[2] = T.abs(T.truncdiv(-grid[1, 2], 2))
        B[3] = T.ceildiv(A[5], 3)

    @T.prim_func(private=True)
    def triple(x: T.float32) -> T.float32:
        return x * T.float32(3)

    @T.prim_func(private=True)
    def triple_all(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32")):
        for i in T.unroll(2):
            B[i] = Module.triple(A[i])

    @R.function
    def collatz(x: R.Tensor((3,), "int32")):
        return R.call_tir(Module.count_steps, (x,), out_ty=R.Tensor((3,), "int32"))

    @R.function
    def vectors(x: R.Tensor((8,), "float32")):
        return R.call_tir(Module.lanes, (x,), out_ty=R.Tensor((8,), "float32"))

    @R.function
    def tiles(x: R.Tensor((4, 4), "float32")):
        return R.call_tir(Module.tile_sums, (x,), out_ty=R.Tensor((2, 2), "float32"))

    @R.function
    def strided(x: R.Tensor((10,), "int64")):
        return R.call_tir(Module.jumps, (x,), out_ty=R.Tensor((4,), "int64"))

    @R.function
    def helper(x: R.Tensor((2,), "float32")):
        return R.call_tir(Module.triple_all, (x,), out_ty=R.Tensor((2,), "float32"))
