#include "passes/offload.h"

Ref backend_of_call(Mod *m, Ref value) {
  if (value->kind != K_CALL || value->kid[CALL_CALLEE]->kind != K_GLOBAL) return NULL;
  Ref func = mod_get(m, value->kid[CALL_CALLEE]);
  Ref name = func->kind == K_FUNC ? attr(func, "Composite") : NULL;
  if (!name) return NULL;
  const char *dot = name->kind == K_STR ? strchr(str_of(name), '.') : NULL;
  if (!dot || dot == str_of(name))
    fail_at(m->c, func->pos,
            "a composite's name must start with its back end, as \"npu.relu\" does; %s does not",
            show(m->c, name));
  return str_sized(m->c, str_of(name), (size_t)(dot - str_of(name)));
}

Ref add_codegen_function(Mod *m, const char *callees, Ref func, Ref backend) {
  Ctx *c = m->c;
  Refs bindings = {0};
  Map locals = {0};
  EACH (binding, bindings_of(func)) {
    Ref value = bound_value(binding), callee = value->kid[CALL_CALLEE];
    c->pos = binding->pos;
    if (!map_get(&locals, callee)) {
      Ref composite = with_attr(c, mod_get(m, callee), "Primitive", NULL);
      composite = fresh_function(c, with_attr(c, composite, "global_symbol", NULL));
      Ref local = map_put(c, &locals, callee, new_var(c, "composite", type_of(c, composite)));
      PUSH(c, &bindings, new_binding(c, local, composite, PLAIN));
    }
    value = with_kid(c, value, CALL_CALLEE, map_get(&locals, callee));
    PUSH(c, &bindings, new_binding(c, bound_var(binding), value, PLAIN));
  }
  Ref body = with_kid(c, func->kid[FUNC_BODY], SEQ_BINDINGS, list_of(c, &bindings));
  func = with_attr(c, with_kid(c, func, FUNC_BODY, body), "Codegen", backend);
  Ref added = mod_add(m, format(c, "fused%s_%s", callees, str_of(backend)), func);
  mod_set(m, added, with_attr(c, func, "global_symbol", added->kid[GLOBAL_NAME]));
  return added;
}
