// Any vector operation can be done lane by lane.
#include "emit/expr.h"

Ref lane_of(Writer *w, Text *text, Ref e, const char *lane) {
  Ctx *c = w->c;
  if (!has_trait(e, SCALAR) || lanes_of(e) <= 1) return e;
  if (e->kind == K_BROADCAST) return e->kid[0];
  Ref element = new_sym(c, "lane", element_of(e->dtype));
  if (e->kind == K_RAMP) {
    map_put(c, &w->names, element, confined(w, element->dtype, lane));
    return add(c, e->kid[RAMP_BASE], mul(c, element, e->kid[RAMP_STRIDE]));
  }
  const char *name = new_name(w, "lanes"), *value = c_expr(w, e);
  put(c, text, "const %s %s = %s; ", type_for(w, e), name, value);
  map_put(c, &w->names, element,
          format(c, is_bool(e->dtype) ? "(%s[%s] != 0)" : "%s[%s]", name, lane));
  return element;
}

Ref lane_indices(Writer *w, Text *text, Ref indices, const char *lane) {
  return with_kid(w->c, indices, indices->n - 1, lane_of(w, text, last_of(indices), lane));
}

const char *lane_by_lane(Writer *w, Ref e) {
  Ctx *c = w->c;
  Text text = {0};
  const char *lane = new_name(w, "l"), *result = new_name(w, "r");
  Refs kids = {0};
  EACH (kid, e)
    PUSH(c, &kids,
         kid->kind == K_LIST ? lane_indices(w, &text, kid, lane) : lane_of(w, &text, kid, lane));
  const char *value =
      c_expr(w, e->kind == K_RAMP ? lane_of(w, &text, e, lane)
                                  : node(c, e->kind, element_of(e->dtype), e->i, kids.n, kids.at));
  // Unrolled, a gather goes straight into a register. A loop would store the lanes one by one, and
  // the load of all of them would wait for that.
  const bool gathers = e->kind == K_LOAD && e->kid[LOAD_MASK] == NONE && !is_narrow_float(e->dtype);
  return format(c, "({ %s%s %s = {0}; %sfor (int %s = 0; %s < %d; %s++) %s[%s] = %s%s; %s; })",
                text_of(&text), type_for(w, e), result,
                gathers ? "_Pragma(\"GCC unroll 16\") " : "", lane, lane, lanes_of(e), lane, result,
                lane, is_bool(e->dtype) ? "-(int)" : "", value, result);
}
