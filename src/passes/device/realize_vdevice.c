// Turns hints into devices in types, and into copies where a value is already elsewhere.
#include "passes/common/functions.h"
#include "passes/device/devices.h"

typedef struct {
  Ref device, var;
  Pos pos;  // of the annotation or hint that it goes back to
} Placement;

typedef struct {
  Mod *m;
  Map neighbours;  // variable -> the Refs of those that share its device
  Map placements;
  Refs pending;
  Refs hints;
} Placer;

static const struct {
  int64_t type;  // DLPack's
  const char *device, *kinds;
} device_types[] = {
    {1, "cpu", "llvm c"},       {2, "cuda", "cuda nvptx"}, {4, "opencl", "opencl"},
    {7, "vulkan", "vulkan"},    {8, "metal", "metal"},     {10, "rocm", "rocm"},
    {12, "ext_dev", "ext_dev"}, {15, "webgpu", "webgpu"},  {16, "hexagon", "hexagon"},
};

static Ref hinted_device(const Placer *s, Ref binding) {
  Ctx *c = s->m->c;
  Ref hint = call_arg(c, bound_value(binding), "dst_vdevice");
  Ref declared = dict_get(s->m->infos, "vdevice");
  if (hint->kind == K_VDEVICE) return hint;
  Ref type = hint->kind == K_DICT ? dict_get(hint, "device_type") : NULL;
  Ref index = type ? dict_get(hint, "index") : NULL;
  if (!index || type->kind != K_INT || index->kind != K_INT)
    fail_at(c, binding->pos, "hint_on_device needs a device, such as tvm.cpu(), not %s",
            show(c, hint));
  const char *name = format(c, "device type %lld", (long long)type->i), *kinds = "";
  for (int i = 0; i < COUNT(device_types); i++) {
    if (device_types[i].type != type->i) continue;
    name = device_types[i].device;
    kinds = device_types[i].kinds;
  }
  EACH (device, declared ? declared : NONE)
    if (device->kind == K_VDEVICE && device->i == index->i && word_in(kinds, vdevice_kind(device)))
      return device;
  fail_at(c, binding->pos,
          "hint_on_device names %s %lld, but the module declares no such vdevice; add one to "
          "I.module_global_infos",
          name, (long long)index->i);
}

// The device of a type's tensors; NULL if none has one, and NONE if they differ.
static Ref device_in(Ref type) {
  if (type->kind == K_TENSOR_TYPE)
    return type->kid[TENSOR_VDEVICE] == NONE ? NULL : type->kid[TENSOR_VDEVICE];
  Ref found = NULL;
  EACH (field, type->kind == K_TUPLE_TYPE ? type : NONE) {
    Ref device = device_in(field);
    if (device) found = !found || found == device ? device : NONE;
  }
  return found;
}

static void place(Placer *s, Ref var, Placement placement) {
  Ctx *c = s->m->c;
  const Placement *known = map_get(&s->placements, var);
  if (known && known->device != placement.device)
    fail_at(c, placement.pos,
            "'%s' is on %s %lld here, but must share a device with '%s', which is on %s %lld (%s); "
            "copy one with R.to_vdevice",
            name_of(placement.var), vdevice_kind(placement.device), (long long)placement.device->i,
            name_of(known->var), vdevice_kind(known->device), (long long)known->device->i,
            describe_pos(c, known->pos));
  if (known) return;
  Placement *kept = NEW(c, Placement, 1);
  *kept = placement;
  map_put(c, &s->placements, var, kept);
  PUSH(c, &s->pending, var);
}

static void spread(Placer *s) {
  for (int head = 0; head < s->pending.n; head++) {
    const Refs *others = map_get(&s->neighbours, s->pending.at[head]);
    const Placement *placement = map_get(&s->placements, s->pending.at[head]);
    for (int i = 0; others && i < others->n; i++) place(s, others->at[i], *placement);
  }
  s->pending.n = 0;
}

static void place_by_type(Placer *s, Ref value, Ref type, Pos pos) {
  if (value->kind == K_TUPLE && type->kind == K_TUPLE_TYPE)
    EACH (field, value) place_by_type(s, field, type->kid[field_at], pos);
  Ref device = device_in(type);
  if (value->kind == K_VAR && device && device != NONE)
    place(s, value, (Placement){device, value, pos});
}

static void add_neighbour(Placer *s, Ref var, Ref other) {
  if (!map_get(&s->neighbours, var)) map_put(s->m->c, &s->neighbours, var, NEW(s->m->c, Refs, 1));
  Refs *others = (Refs *)map_get(&s->neighbours, var);
  PUSH(s->m->c, others, other);
}

// A tuple whose fields are known to be on different devices ties nothing together.
static void link_uses(Placer *s, Ref var, Ref e) {
  if (e->kind == K_VAR) {
    if (device_in(e->kid[VAR_TYPE]) == NONE || device_in(var->kid[VAR_TYPE]) == NONE) return;
    add_neighbour(s, var, e);
    add_neighbour(s, e, var);
  } else if (e->kind == K_SEQ) {
    link_uses(s, var, e->kid[SEQ_RESULT]);
  } else if (e->kind != K_FUNC && !has_trait(e, TYPE) && !has_trait(e, SCALAR)) {
    EACH (part, e) link_uses(s, var, part);
  }
}

// A device that a type has only from its operands' types says nothing new, and is out of date if a
// hint lies between.
static bool is_inherited(Ctx *c, Ref type, Ref value) {
  EACH (var, is_call(value, "to_vdevice") ? NONE : find_all(c, value, K_VAR))
    if (device_in(type_of(c, var)) == device_in(type)) return device_in(type) != NONE;
  return false;
}

static bool gather(Ctx *c, Ref e, void *arg) {
  Placer *s = arg;
  if (e->kind == K_FUNC) {
    EACH (param, e->kid[FUNC_PARAMS]) place_by_type(s, param, type_of(c, param), e->pos);
    if (!is_inherited(c, e->kid[FUNC_RESULT], result_of(e)))
      place_by_type(s, result_of(e), e->kid[FUNC_RESULT], e->pos);
  }
  if (e->kind != K_BIND || bound_var(e)->kind != K_VAR) return e->flags & HAS_PLACE;
  Ref var = bound_var(e), value = bound_value(e);
  if (is_call(value, "hint_on_device")) {
    PUSH(c, &s->hints, e);
    place(s, var, (Placement){hinted_device(s, e), var, e->pos});
    return false;
  }
  if (!is_inherited(c, type_of(c, var), value)) place_by_type(s, var, type_of(c, var), e->pos);
  if (!is_call(value, "to_vdevice")) link_uses(s, var, value);
  return true;
}

static Ref on_device(Ctx *c, Ref e, void *device) {
  if (e->kind == K_TENSOR_TYPE) return with_kid(c, e, TENSOR_VDEVICE, device);
  return e->kind == K_TUPLE_TYPE || e->kind == K_LIST ? map_kids(c, e, on_device, device) : e;
}

static Ref device_of(const Placer *s, Ref var) {
  const Placement *placement = map_get(&s->placements, var);
  return placement ? placement->device : NULL;
}

static Ref result_on_devices(Ctx *c, Ref declared, Ref found) {
  if (declared->kind == K_TENSOR_TYPE && found->kind == K_TENSOR_TYPE && device_in(found))
    return on_device(c, declared, (void *)device_in(found));
  if (declared->kind != K_TUPLE_TYPE || found->kind != K_TUPLE_TYPE) return declared;
  Refs fields = {0};
  EACH (field, declared) PUSH(c, &fields, result_on_devices(c, field, found->kid[field_at]));
  return tuple_type(c, fields.n, fields.at);
}

// Devices change where values lie, never what they are. A hint becomes a copy only if its operand
// is known to be elsewhere.
static Ref realize(Ctx *c, Ref e, void *arg) {
  Placer *s = arg;
  if (!(e->flags & (HAS_VAR | HAS_PLACE)) || has_trait(e, SCALAR)) return e;
  Ref device = e->kind == K_BIND ? device_of(s, bound_var(e)) : device_of(s, e);
  if (e->kind == K_VAR)
    return device ? with_kid(c, e, VAR_TYPE, on_device(c, e->kid[VAR_TYPE], (void *)device)) : e;
  if (e->kind == K_BIND && device) {
    Ref value = bound_value(e);
    if (is_call(value, "hint_on_device")) {
      Ref data = operand(value, 0);
      value = device_of(s, data) == device ? data : CALL_OP(c, "to_vdevice", data, device);
    } else if (value->kind == K_MATCH_CAST) {
      value = with_kid(c, value, MATCH_TYPE, on_device(c, value->kid[MATCH_TYPE], (void *)device));
    }
    e = with_kid(c, e, BIND_VALUE, value);
  }
  e = map_kids(c, e, realize, s);
  if (e->kind != K_FUNC) return e;
  return with_kid(c, e, FUNC_RESULT,
                  result_on_devices(c, e->kid[FUNC_RESULT], type_of(c, result_of(e))));
}

static Ref realize_within(Mod *m, Ref name, Ref func, void *arg) {
  (void)name;
  (void)arg;
  Placer s = {.m = m};
  walk(m->c, func, gather, &s);
  if (!s.placements.n) return func;
  spread(&s);
  for (int i = 0; i < s.hints.n; i++) {
    Ref data = operand(bound_value(s.hints.at[i]), 0);
    if (data->kind != K_VAR || device_of(&s, data)) continue;
    place(&s, data, (Placement){hinted_device(&s, s.hints.at[i]), data, s.hints.at[i]->pos});
    spread(&s);
  }
  return realize(m->c, func, &s);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return map_functions(c, module, realize_within, NULL);
}

const Pass realize_vdevice_pass = {"RealizeVDevice", "",
                                   "Places tensors on the devices that hints and types name", run};
