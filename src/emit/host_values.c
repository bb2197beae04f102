// Where a Relax function keeps its values, and how it checks them against types.
#include "emit/host.h"

int take_slot(Host *h) {
  return h->free_slots.n ? h->free_slots.at[--h->free_slots.n] : ++h->n_slots;
}
const char *slot_name(Host *h, int slot) { return format(h->w.c, "v[%d]", slot - 1); }

void release_slot(Host *h, int slot) {
  line(&h->w, "rx_release(&%s);", slot_name(h, slot));
  PUSH(h->w.c, &h->free_slots, slot);
}

static const char *temporary_slot(Host *h) {
  PUSH(h->w.c, &h->temporaries, take_slot(h));
  return slot_name(h, h->temporaries.at[h->temporaries.n - 1]);
}

void release_temporaries(Host *h) {
  while (h->temporaries.n) release_slot(h, h->temporaries.at[--h->temporaries.n]);
}

const char *c_dtype(Ctx *c, DType t) {
  return format(c, "(rx_dtype){%d, %d, %d}", dtype_code(t), dtype_bits(t), dtype_lanes(t));
}

const char *c_shape(Host *h, Ref dims) {
  Text text = {0};
  EACH (dim, dims) put(h->w.c, &text, "%s, ", c_expr(&h->w, dim));
  return format(h->w.c, "%d, (const int64_t[]){%s0}", dims->n, text_of(&text));
}

Home weight_home(Host *h, Ref weight, Ref type) {
  const char *data =
      format(h->w.c, "(weights + %lld)", (long long)weight_offset(h->w.emitter, weight));
  return (Home){.data = data, .parent = "0", .type = type};
}

Home home_of(Host *h, Ref e) {
  Ctx *c = h->w.c;
  if (e->kind == K_CONST) return weight_home(h, e, type_of(c, e));
  if (e->kind != K_VAR) return (Home){.atom = e, .type = infer(h->w.emitter->mod, e)};
  Home home = *(const Home *)map_get(&h->homes, e);
  home.slot = 0;
  return home;
}

const char *c_values(Host *h, Ref items) {
  Text text = {0};
  EACH (item, items) put(h->w.c, &text, "%s, ", box_of(h, home_of(h, item)));
  return format(h->w.c, "%d, (const rx_value[]){%s{0}}", items->n, text_of(&text));
}

static const char *literal_box(Ctx *c, const char *kind, const char *field, const char *value) {
  return format(c, "(rx_value){.kind = RX_VALUE_%s, .as.%s = %s}", kind, field, value);
}

static const char *box_global(Host *h, Ref name) {
  Ctx *c = h->w.c;
  Ref function = mod_get(h->w.emitter->mod, name);
  if (function->kind == K_EXTERN) return box_of(h, home_of(h, function));
  if (function->kind != K_FUNC)
    fail(c, "kernel '%s' can be called, but is not a value", name_of(name));
  return literal_box(c, "CLOSURE", "closure.code",
                     format(c, "&%s_code", function_symbol(h->w.emitter, name)));
}

const char *box_of(Host *h, Home home) {
  Ctx *c = h->w.c;
  Ref e = home.atom;
  if (home.box) return home.box;
  if (e && e->kind == K_CALL) {  // of a RUN_ONCE function
    Text text = {0};
    EACH (field, home.type)
      put(c, &text, "%s, ", box_of(h, weight_home(h, item(c, e, field_at), field)));
    const char *slot = temporary_slot(h);
    TRY(h, "rt_new_tuple(t, %d, (const rx_value[]){%s{0}}, &%s)", home.type->n, text_of(&text),
        slot);
    return slot;
  }
  if (!e || e->kind == K_TUPLE || e->kind == K_LIST || e->kind == K_SHAPE) {
    const char *make = !e ? format(c, "view(t, %s, %s, %s, %s", home.parent, home.data,
                                   c_dtype(c, home.type->dtype), c_shape(h, dims_of(home.type)))
                       : e->kind == K_SHAPE ? format(c, "shape(t, %s", c_shape(h, dims_of(e)))
                                            : format(c, "tuple(t, %s", c_values(h, e));
    const char *slot = temporary_slot(h);
    TRY(h, "rt_new_%s, &%s)", make, slot);
    return slot;
  }
  if (e->kind == K_GLOBAL) return box_global(h, e);
  if (e->kind == K_DTYPE) return literal_box(c, "DTYPE", "dtype", c_dtype(c, e->dtype));
  if (e->kind == K_STR || e->kind == K_EXTERN)
    return literal_box(c, "STRING", "string",
                       c_string(c, e->kind == K_STR ? str_of(e) : name_of(e)));
  if (!has_trait(e, SCALAR)) return "(rx_value){0}";
  if (is_float(e->dtype)) return literal_box(c, "FLOAT", "real", c_expr(&h->w, e));
  return literal_box(c, "INT", "integer", format(c, "(int64_t)%s", c_expr(&h->w, e)));
}

const char *data_of(Host *h, Home home) {
  return home.data ? home.data : format(h->w.c, "%s.as.tensor.data", box_of(h, home));
}

// ---- Checking values against types, which also defines their symbols. ----

static bool is_defined(Host *h, Ref sym) { return map_get(&h->w.names, sym) != NULL; }

static void define_symbol(Host *h, Ref sym, const char *value) {
  const char *type = value_type(h->w.emitter, sym->dtype);
  line(&h->w, "RT_UNUSED const %s %s = (%s)%s;", type, name_variable(&h->w, sym), type, value);
  PUSH(h->w.c, &h->symbols, sym);
}

void check_dims(Host *h, const DimChecks *checks) {
  Ctx *c = h->w.c;
  for (int i = 0; i < checks->n; i++) {
    const DimCheck *d = &checks->at[i];
    const char *expected = c_expr(&h->w, d->expected);
    TRY(h, "%s != %s && rt_wrong_dim(t, %s, %d, %s, %s, %s)", d->found, expected,
        c_string(c, d->what), d->axis, d->found, expected, c_string(c, show(c, d->expected)));
  }
}

static const char *value_kind(Ref type) {
  static const char *const kinds[N_KINDS] = {
      [K_TENSOR_TYPE] = "TENSOR", [K_SHAPE_TYPE] = "SHAPE", [K_TUPLE_TYPE] = "TUPLE"};
  return type->kind != K_PRIM_TYPE ? kinds[type->kind] : is_float(type->dtype) ? "FLOAT" : "INT";
}

static void match_box(Host *h, const char *value, Ref type, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  if (!value_kind(type)) return;
  TRY(h, "rt_expect(t, &%s, RX_VALUE_%s, %s, %d, %s)", value, value_kind(type),
      c_dtype(c, is_tensor(type) ? type->dtype : VOID),
      type->kind == K_TUPLE_TYPE ? type->n : rank_of(type), c_string(c, what));
  if (type->kind == K_TUPLE_TYPE) {
    EACH (field, type)
      match_box(h, format(c, "%s.as.tuple.fields[%d]", value, field_at), field,
                format(c, "field %d of %s", field_at, what), checks);
  }
  EACH (dim, dims_of(type) ? dims_of(type) : NONE) {
    const char *found = format(
        c, is_tensor(type) ? "%s.as.tensor.shape[%d]" : "%s.as.shape.dims[%d]", value, dim_at);
    Ref sym = dim->kind == K_CAST ? dim->kid[0] : dim;
    if (sym->kind == K_SYM && !is_defined(h, sym)) {
      define_symbol(h, sym, found);
      if (sym == dim) continue;
    }
    PUSH(c, checks, ((DimCheck){found, what, dim_at, dim}));
  }
}

Home match_home(Host *h, Home home, Ref type, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  if (fits(c, home.type, type) == YES) return home;
  match_box(h, box_of(h, home), type, what, checks);
  if (home.box) home.type = type;
  return home;
}

void settle_variable(Host *h, Ref var, Home home, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  home = match_home(h, home, type_of(c, var), what, checks);
  if (var->kind == K_SYM && home.atom) define_symbol(h, var, c_expr(&h->w, home.atom));
  if (var->kind == K_SYM && !home.atom) {
    const char *b = home.box;
    define_symbol(
        h, var,
        is_float(var->dtype)
            ? format(c, "(%s.kind == RX_VALUE_INT ? (double)%s.as.integer : %s.as.real)", b, b, b)
        : is_bool(var->dtype) ? format(c, "(%s.as.integer != 0)", b)
                              : format(c, "%s.as.integer", b));
  }
  map_put(c, &h->homes, var, memcpy(NEW(c, Home, 1), &home, sizeof home));
}
