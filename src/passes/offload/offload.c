#include "passes/offload/offload.h"

#include "passes/patterns/pattern.h"

typedef struct Backend {
  rx_backend record;  // first, so that its address is that of the whole
  ModulePrinter print;
  const struct Backend *next;
} Backend;

void add_backend(Ctx *c, const rx_backend *backend, ModulePrinter print) {
  c->pos = 0;
  if (!backend || !backend->name || !*backend->name || strchr(backend->name, '.'))
    fail(c, "a back end needs a name, without a dot");
  if (!backend->compile || backend->n_patterns < 0 || (backend->n_patterns && !backend->patterns))
    fail(c, "back end '%s' needs a compile function, and as many patterns as it counts",
         backend->name);
  rx_pattern *patterns = alloc_kept(c, backend->n_patterns, sizeof *patterns);
  for (int i = 0; i < backend->n_patterns; i++) {
    const rx_pattern given = backend->patterns[i];
    if (!given.name || !given.text)
      fail(c, "pattern %d of '%s' lacks a name or a text", i, backend->name);
    parse_pattern(c, format(c, "<pattern %s.%s>", backend->name, given.name), given.text);
    patterns[i] = (rx_pattern){kept_text(c, given.name), kept_text(c, given.text)};
  }
  Backend *added = alloc_kept(c, 1, sizeof *added);
  *added = (Backend){*backend, print, c->backends};
  added->record.name = kept_text(c, backend->name);
  added->record.patterns = patterns;
  c->backends = added;
}

const char *print_for_backend(Ctx *c, const rx_backend *added, Ref module) {
  return ((const Backend *)added)->print(c, module);
}

const rx_backend *find_backend(Ctx *c, const char *name) {
  for (const Backend *backend = c->backends; backend; backend = backend->next)
    if (same(backend->record.name, name)) return &backend->record;
  for (const rx_backend *backend = blas_backends; backend->name; backend++)
    if (same(backend->name, name)) return backend;
  return NULL;
}

const rx_backend *require_backend(Ctx *c, const char *name) {
  if (find_backend(c, name)) return find_backend(c, name);
  Text known = {0};
  for (const rx_backend *backend = blas_backends; backend->name; backend++)
    put(c, &known, ", %s", backend->name);
  for (const Backend *backend = c->backends; backend; backend = backend->next)
    put(c, &known, ", %s", backend->record.name);
  fail(c, "there is no back end '%s'; there are:%s", name, known.at + 1);
}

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
    Ref value = bound_value(binding),
        callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NULL;
    c->pos = binding->pos;
    if (callee && !map_get(&locals, callee)) {
      Ref composite = with_attr(c, mod_get(m, callee), "Primitive", NULL);
      composite = fresh_function(c, with_attr(c, composite, "global_symbol", NULL));
      Ref local = map_put(c, &locals, callee, new_var(c, "composite", type_of(c, composite)));
      PUSH(c, &bindings, new_binding(c, local, composite, PLAIN));
    }
    if (callee) value = with_kid(c, value, CALL_CALLEE, map_get(&locals, callee));
    PUSH(c, &bindings, new_binding(c, bound_var(binding), value, PLAIN));
  }
  Ref body = with_kid(c, func->kid[FUNC_BODY], SEQ_BINDINGS, list_of(c, &bindings));
  func = with_attr(c, with_kid(c, func, FUNC_BODY, body), "Codegen", backend);
  Ref added = mod_add(m, format(c, "fused%s_%s", callees, str_of(backend)), func);
  mod_set(m, added, with_attr(c, func, "global_symbol", added->kid[GLOBAL_NAME]));
  return added;
}
