// Types and literals in C.
#include <inttypes.h>

#include "emit/expr.h"

static const char *element_type(Ctx *c, DType t) {
  if (t == HANDLE) return "rt_handle";
  if (t == F32 || t == F64) return t == F32 ? "float" : "double";
  return format(c, "%sint%d_t", is_signed(t) ? "" : "u", 8 * dtype_bytes(t));
}

bool is_power_of_two(int n) { return (n & (n - 1)) == 0; }

// A vector type has a twin, with "_at" after its name, for memory of any alignment.
const char *stored_type(Emitter *e, DType dtype) {
  Ctx *c = e->c;
  const char *element = element_type(c, element_of(dtype));
  int lanes = dtype_lanes(dtype);
  if (lanes <= 1) return element;
  while (!is_power_of_two(lanes)) lanes++;
  Ref name = str(c, format(c, "%s_x%d", element, lanes));
  if (!map_get(&e->vector_types, name))
    put(c, &e->types,
        "typedef %s %s __attribute__((vector_size(%d)));\ntypedef %s %s_at "
        "__attribute__((aligned(1)));\n",
        element, str_of(name), lanes * dtype_bytes(element_of(dtype)), str_of(name), str_of(name));
  return str_of(map_put(c, &e->vector_types, name, name));
}

DType computed_as(DType t) {
  const int lanes = dtype_lanes(t);
  return is_narrow_float(t)        ? with_lanes(F32, lanes)
         : is_bool(t) && lanes > 1 ? with_lanes(I32, lanes)
                                   : t;
}

const char *value_type(Emitter *e, DType dtype) { return stored_type(e, computed_as(dtype)); }

const char *type_for(Writer *w, Ref e) { return value_type(w->emitter, e->dtype); }
const char *float_suffix(DType t) { return element_of(t) == F64 ? "" : "f"; }

bool has_fast_width(DType t) {
  return dtype_lanes(t) == 4 || dtype_lanes(t) == 8 || dtype_lanes(t) == 16;
}
bool is_fast_vector(DType t) { return element_of(t) == F32 && has_fast_width(t); }

const char *confined(Writer *w, DType t, const char *code) {
  Ctx *c = w->c;
  if (is_narrow_float(t))
    return format(c, "rt_widen(%d, rt_narrow(%d, %s))", dtype_code(t), dtype_code(t), code);
  if (is_bool(t)) return format(c, "(%s != 0)", code);
  return format(c, "((%s)%s)", value_type(w->emitter, t), code);
}

const char *c_literal(Writer *w, Ref e) {
  Ctx *c = w->c;
  if (e->kind == K_FLOAT) {
    if (isfinite(e->f))
      return format(c, signbit(e->f) ? "(%a%s)" : "%a%s", e->f, float_suffix(e->dtype));
    return confined(w, computed_as(e->dtype),
                    isnan(e->f) ? "NAN"
                    : e->f < 0  ? "-INFINITY"
                                : "INFINITY");
  }
  if (e->dtype == I64 && e->i == INT64_MIN) return "INT64_MIN";
  const char *wide = w->launch ? "L" : "LL";  // OpenCL's long long has 128 bits
  if (e->dtype == I64) return format(c, e->i < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", e->i, wide);
  return format(c, "((%s)%" PRIu64 "U%s)", type_for(w, e), (uint64_t)e->i, wide);
}

const char *c_vector_literal(Writer *w, Ref e) {
  Ctx *c = w->c;
  Emitter *em = w->emitter;
  if (map_get(&em->vector_literals, e)) return map_get(&em->vector_literals, e);
  const char *type = type_for(w, e), *name = format(c, "all%zu", em->vector_literals.n);
  put(c, &em->types, "RT_UNUSED static const %s %s = {", type, name);
  for (int i = 0; i < lanes_of(e); i++) put(c, &em->types, "%s, ", c_expr(w, e->kid[0]));
  put(c, &em->types, "};\n");
  return map_put(c, &em->vector_literals, e, name);
}
