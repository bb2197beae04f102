// Prints scalar and vector expressions.
#include <math.h>

#include "script/print/printer.h"

enum { ANY, OR, AND, NOT, COMPARISON, SUM, TERM };

// `exact` builds the node as it is, where the operator would fold it.
static const struct {
  const char *exact;
  int level;  // ANY if it is written as a function
} binaries[N_KINDS] = {
    [K_ADD] = {"Add", SUM},
    [K_SUB] = {"Sub", SUM},
    [K_MUL] = {"Mul", TERM},
    [K_DIV] = {"Div", TERM},
    [K_MOD] = {"Mod", ANY},
    [K_FLOORDIV] = {"FloorDiv", TERM},
    [K_FLOORMOD] = {"FloorMod", TERM},
    [K_MIN] = {"Min", ANY},
    [K_MAX] = {"Max", ANY},
    [K_EQ] = {"EQ", COMPARISON},
    [K_NE] = {"NE", COMPARISON},
    [K_LT] = {"LT", COMPARISON},
    [K_LE] = {"LE", COMPARISON},
    [K_GT] = {"GT", COMPARISON},
    [K_GE] = {"GE", COMPARISON},
    [K_AND] = {"And", AND},
    [K_OR] = {"Or", OR},
};

static void print_within(Printer *p, Ref e, int least);

void print_scalar(Printer *p, Ref e) { print_within(p, e, ANY); }

static void print_call(Printer *p, const char *name, Ref e, const char *after) {
  print_text(p, "T.%s(", name);
  print_each(p, e, print_scalar);
  print_text(p, "%s)", after);
}

static void print_typed_call(Printer *p, const char *name, Ref e) {
  print_text(p, "T.%s(\"%s\", ", name, dtype_name(p->c, e->dtype));
  print_each(p, e, print_scalar);
  print_text(p, ")");
}

static void print_binary(Printer *p, Ref e, int least) {
  const Ref left = e->kid[LEFT], right = e->kid[RIGHT];
  const int level = binaries[e->kind].level;
  // Python itself would work on two literals, TVM's `/` refuses integers, and its `and` vectors.
  const bool plain =
      arith(p->c, e->kind, left, right) == e && !(is_literal(left) && is_literal(right)) &&
      (e->kind != K_DIV || is_float(e->dtype)) && (level == ANY || level > AND || e->dtype == BOOL);
  if (!plain || level == ANY) {
    print_call(p, plain ? binary_spelling(e->kind) : binaries[e->kind].exact, e, "");
    return;
  }
  if (level < least) print_text(p, "(");
  print_within(p, left, level + (level == COMPARISON));
  print_text(p, " %s ", binary_spelling(e->kind));
  print_within(p, right, level + 1);
  if (level < least) print_text(p, ")");
}

static void print_not(Printer *p, Ref e, int least) {
  if (negate(p->c, e->kid[0]) != e || e->dtype != BOOL) {
    print_call(p, "Not", e, "");
    return;
  }
  print_text(p, NOT < least ? "(not " : "not ");
  print_within(p, e->kid[0], NOT);
  if (NOT < least) print_text(p, ")");
}

static void print_literal(Printer *p, Ref e) {
  const bool bare = e->dtype == p->bare_int;
  if (!bare) print_text(p, "T.%s(", dtype_name(p->c, e->dtype));
  if (e->kind == K_FLOAT && !isfinite(e->f))
    print_text(p, isnan(e->f) ? "\"nan\"" : e->f < 0 ? "\"-inf\"" : "\"inf\"");
  else
    print_number(p, e);
  if (!bare) print_text(p, ")");
}

static void print_buffer_name(Printer *p, Ref buffer) {
  print_text(p, map_get(&p->scalars, buffer) ? "%s.source" : "%s", variable_name(p, buffer));
}

void print_access(Printer *p, Ref buffer, Ref indices) {
  if (map_get(&p->scalars, buffer) && indices == INTS(p->c, 0)) {
    print_text(p, "%s", variable_name(p, buffer));
    return;
  }
  print_buffer_name(p, buffer);
  if (indices->n)
    print_list(p, indices, print_scalar);
  else
    print_text(p, "[()]");
}

void print_range_end(Printer *p, Ref first, Ref extent) {
  Ctx *c = p->c;
  if (is_int(first, 0))
    print_scalar(p, extent);
  else if (first->dtype != extent->dtype || (is_literal(first) && is_literal(extent)))
    print_scalar(p, add(c, first, extent));
  else
    print_scalar(p, binary(c, K_ADD, first, extent));
}

void print_region(Printer *p, Ref region) {
  print_buffer_name(p, region->kid[REGION_BUFFER]);
  print_text(p, region->kid[REGION_MINS]->n ? "[" : "[()");
  EACH (first, region->kid[REGION_MINS]) {
    const Ref extent = region->kid[REGION_EXTENTS]->kid[first_at];
    if (first_at) print_text(p, ", ");
    print_scalar(p, first);
    if (is_int(extent, 1)) continue;
    print_text(p, ":");
    print_range_end(p, first, extent);
  }
  print_text(p, "]");
}

static void print_load(Printer *p, Ref e) {
  if (e->kid[LOAD_MASK] == NONE) {
    print_access(p, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]);
    return;
  }
  const Ref indices = e->kid[LOAD_INDICES];
  print_text(p, "T.masked_load(\"%s\", ", dtype_name(p->c, e->dtype));
  print_each(
      p, list_insert(p->c, list_append(p->c, indices, e->kid[LOAD_MASK]), 0, e->kid[LOAD_BUFFER]),
      print_scalar);
  print_text(p, ")");
}

static void print_address(Printer *p, Ref e) {
  const bool whole = e->kid[ADDRESS_INDICES] == NONE;
  if (!whole) print_text(p, "T.address_of(");
  if (whole)
    print_buffer_name(p, e->kid[ADDRESS_BUFFER]);
  else
    print_access(p, e->kid[ADDRESS_BUFFER], e->kid[ADDRESS_INDICES]);
  print_text(p, whole ? ".data" : ")");
}

static void print_intrinsic(Printer *p, Ref e) {
  Ctx *c = p->c;
  const Intrinsic id = e->i;
  const char *name = intrinsic_info[id].name;
  if (id == I_CALL) {
    print_attribute(p, e->kid[0]);
    print_text(p, "(");
    print_each(p, list_drop(c, e, 0), print_scalar);
    print_text(p, ")");
  } else if (id == I_REINTERPRET || id == I_CALL_EXTERN || id == I_CALL_PURE_EXTERN) {
    print_typed_call(p, name, e);
  } else if ((intrinsic_info[id].flags & NOT_IN_TVM) || (id == I_CALL_PACKED && e->dtype != I32) ||
             (id == I_SYNC && e->dtype)) {
    print_text(p, "T.call_%sextern(\"%s\", \"" OWN_INTRINSIC "%s\", ",
               intrinsic_info[id].class == EFFECT ? "" : "pure_", dtype_name(c, e->dtype), name);
    print_each(p, e, print_scalar);
    print_text(p, ")");
  } else {
    print_call(p, name, e, "");
  }
}

static void print_within(Printer *p, Ref e, int least) {
  if (has_trait(e, BINARY)) {
    print_binary(p, e, least);
    return;
  }
  switch (e->kind) {
    case K_INT:
    case K_FLOAT:
      print_literal(p, e);
      break;
    case K_SYM:
      print_text(p, "%s", variable_name(p, e));
      break;
    case K_BUFFER:
      print_buffer_name(p, e);
      break;
    case K_NOT:
      print_not(p, e, least);
      break;
    case K_CAST:
      print_typed_call(p, "Cast", e);
      break;
    case K_SELECT:
      print_call(p, e->i ? "if_then_else" : "Select", e, "");
      break;
    case K_RAMP:
    case K_BROADCAST:
      print_call(p, e->kind == K_RAMP ? "Ramp" : "Broadcast", e,
                 format(p->c, ", %d", dtype_lanes(e->dtype)));
      break;
    case K_SHUFFLE:
      print_text(p, "T.Shuffle(");
      print_list(p, e->kid[SHUFFLE_VECTORS], print_scalar);
      print_text(p, ", ");
      print_list(p, e->kid[SHUFFLE_LANES], print_scalar);
      print_text(p, ")");
      break;
    case K_LOAD:
      print_load(p, e);
      break;
    case K_ADDRESS:
      print_address(p, e);
      break;
    case K_INTRIN:
      print_intrinsic(p, e);
      break;
    default:
      print_attribute(p, e);
  }
}
