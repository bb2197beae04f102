// The intrinsic `dot` in C: a function for each combination of types, which uses the first row of
// target/dot.c that the C compiler's flags allow, and otherwise a loop.
#include "target/dot.h"

#include "emit/expr.h"

static void define_dot(Writer *w, const char *name, Ref e) {
  Ctx *c = w->c;
  const DType a = e->kid[1]->dtype, b = e->kid[2]->dtype;
  const int lanes = lanes_of(e), group = dtype_lanes(a) / lanes;
  const char *total = type_for(w, e), *left = type_for(w, e->kid[1]),
             *right = type_for(w, e->kid[2]);
  Text *out = &w->emitter->helpers;
  put(c, out, "RT_INLINE %s %s(%s total, %s a, %s b) {\n#if 0\n", total, name, total, left, right);
  for (const Dot *dot = dots; dot->spelling; dot++)
    if (with_lanes(dot->total, dot->lanes) == e->dtype && dot->group == group &&
        dot->a == element_of(a) && dot->b == element_of(b))
      put(c, out, "#elif defined(%s)\n  %s\n", dot->macro, dot->spelling);
  const char *lane = lanes > 1 ? "[i]" : "",
             *member = lanes * group > 1 ? format(c, "[i * %d + j]", group) : "";
  put(c, out,
      "#else\n  for (int i = 0; i < %d; i++) {\n    int64_t sum = 0;\n"
      "    for (int j = 0; j < %d; j++) sum += (int64_t)a%s * b%s;\n    total%s += %s;\n  }\n"
      "#endif\n  return total;\n}\n",
      lanes, group, member, member, lane,
      element_of(e->dtype) == I16 ? "rt_imax(rt_imin(sum, INT16_MAX), INT16_MIN)" : "sum");
}

const char *c_dot(Writer *w, Ref e) {
  Ctx *c = w->c;
  Ref name = str(c, format(c, "dot_%s_%s_%s", dtype_name(c, e->dtype),
                           dtype_name(c, e->kid[1]->dtype), dtype_name(c, e->kid[2]->dtype)));
  if (!map_get(&w->emitter->vector_types, name)) define_dot(w, str_of(name), e);
  map_put(c, &w->emitter->vector_types, name, name);
  const char *total = c_expr(w, e->kid[0]), *a = c_expr(w, e->kid[1]);
  return format(c, "%s(%s, %s, %s)", str_of(name), total, a, c_expr(w, e->kid[2]));
}
