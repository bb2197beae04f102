# not for TVM: hints that label, and one that copies.
@I.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("llvm", 0), I.vdevice("llvm", 1)]})

    @R.function
    def main(x: R.Tensor((2, 3), "float32"), y: R.Tensor((2, 3), "float32"), z: R.Tensor((3,), "float32")):
        with R.dataflow():
            total = R.add(x, y)
            near = R.hint_on_device(total, tvm.cpu(0))
            halves = R.split(near, 2, axis=0)
            far = R.hint_on_device(halves[0], tvm.cpu(1))
            result = R.multiply(far, z)
            R.output(result)
        return result
