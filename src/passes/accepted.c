#include "passes/accepted.h"

static Ref unchanged(Ctx *c, Ref module, Ref args) {
  (void)c;
  (void)args;
  return module;
}

#define ROW(name, signature, reason) \
  { name, signature, "Changes nothing: " reason, unchanged }
#define NO_TUNING "a build schedules kernels without tuning"
#define NO_MACHINE "there is no virtual machine"

static const Pass accepted[] = {
    ROW("AttachAttrLayoutFreeBuffers", "", "a build packs the weights"),
    ROW("ComputePrimValue", "", "built code computes scalars where they stand"),
    ROW("DispatchSampling", "", "the sampling operators have kernels"),
    ROW("DispatchSortScan", "", "sorts and scans have kernels"),
    ROW("FastMathTransform", "", "a build has vector exp, erf and tanh"),
    ROW("FuseTransposeMatmul", "", "a build fuses transposes into products"),
    ROW("KillAfterLastUse", "", "built code frees each value after its last use"),
    ROW("LowerAllocTensor", "", NO_MACHINE),
    ROW("LowerRuntimeBuiltin", "", NO_MACHINE),
    ROW("MetaScheduleApplyDatabase", "work_dir: attr = None, enable_warning: bool = False",
        NO_TUNING),
    ROW("MetaScheduleTuneIRMod",
        "params: attr = None, work_dir: attr = None, max_trials_global: int = None, "
        "max_trials_per_task: int = None, op_names: attr = None",
        NO_TUNING),
    ROW("MetaScheduleTuneTIR", "work_dir: attr = None, max_trials_global: int = None", NO_TUNING),
    ROW("Normalize", "", "every module is in normal form"),
    ROW("NormalizeGlobalVar", "", "a function is known by its name"),
    ROW("OptimizeLayoutTransform", "", "a build chooses layouts itself"),
    ROW("SplitLayoutRewritePreproc", "", "a build packs the weights"),
    ROW("VMBuiltinLower", "", NO_MACHINE),
    ROW("VMShapeLower", "emit_err_ctx: bool = True", NO_MACHINE),
};

const Pass *accepted_pass(int index) { return index < COUNT(accepted) ? &accepted[index] : NULL; }
