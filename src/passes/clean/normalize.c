#include "passes/pass.h"

// The reader binds nested calls as it goes, and the verifier accepts no other form.
static Ref run(Ctx *c, Ref module, Ref args) {
  (void)c;
  (void)args;
  return module;
}

const Pass normalize_pass = {"Normalize", "", "Changes nothing: every module is in normal form",
                             run};
