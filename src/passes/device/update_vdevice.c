#include "passes/pass.h"

static Ref swap_device(Ctx *c, Ref e, void *pair) {
  (void)c;
  const Ref *devices = pair;
  return e == devices[0] ? devices[1] : e;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Ref declared = dict_get(module->kid[MODULE_INFOS], "vdevice"),
      device = pass_arg(c, args, "new_vdevice");
  const int64_t index = pass_arg(c, args, "index")->i;
  const int n = declared ? declared->n : 0;
  if (device->kind != K_VDEVICE)
    fail(c, "new_vdevice must be a vdevice, such as VDevice(\"cuda\", 0), not %s", show(c, device));
  if (index < 0 || index >= n)
    fail(c, "there is no vdevice %lld: the module declares %d", (long long)index, n);
  Ref devices[] = {declared->kid[index], device};
  Ref funcs = rewrite(c, module->kid[MODULE_FUNCS], swap_device, devices);
  Ref infos =
      dict_set(c, module->kid[MODULE_INFOS], "vdevice", with_kid(c, declared, (int)index, device));
  return with_kids(c, module, (Ref[]){module->kid[MODULE_ATTRS], infos, funcs});
}

const Pass update_vdevice_pass = {"UpdateVDevice", "new_vdevice: attr, index: int",
                                  "Replaces a declared vdevice wherever it is used", run};
