// Short forms of types and expressions for messages. The printer in script/ is the exact one.
#include <inttypes.h>

#include "ir/op/op.h"

enum { LONGEST = 400 };

static void write_node(Ctx *c, Text *out, Ref e);

static void write_items(Ctx *c, Text *out, const char *open, Ref items, const char *close) {
  put(c, out, "%s", open);
  EACH (item, items) {
    if (out->n > LONGEST) break;
    if (item_at) put(c, out, ", ");
    write_node(c, out, item);
  }
  put(c, out, "%s", close);
}

static void write_operand(Ctx *c, Text *out, Ref e, bool bare) {
  bare |= !has_trait(e, BINARY) || e->kind == K_MIN || e->kind == K_MAX;
  put(c, out, "%s", bare ? "" : "(");
  write_node(c, out, e);
  put(c, out, "%s", bare ? "" : ")");
}

static void write_binary(Ctx *c, Text *out, Ref e) {
  const char *spelling = binary_spelling(e->kind);
  if (e->kind == K_MIN || e->kind == K_MAX || e->kind == K_MOD) {
    write_items(c, out, format(c, "%s(", spelling), e, ")");
    return;
  }
  const bool sum = e->kind == K_ADD || e->kind == K_SUB, loose = has_trait(e, COMPARE);
  Ref left = e->kid[LEFT], right = e->kid[RIGHT];
  write_operand(c, out, left, loose || sum || left->kind == K_MUL);
  put(c, out, " %s ", spelling);
  write_operand(c, out, right, loose || (sum && right->kind == K_MUL));
}

static void write_tensor_type(Ctx *c, Text *out, Ref e) {
  Ref shape = e->kid[TENSOR_SHAPE];
  put(c, out, "R.Tensor(");
  if (shape->kind == K_LIST)
    write_items(c, out, "(", shape, shape->n == 1 ? ",)" : ")");
  else if (shape != NONE)
    write_node(c, out, shape);
  else if (e->i >= 0)
    put(c, out, "ndim=%" PRId64, e->i);
  if (e->dtype) put(c, out, "%sdtype=\"%s\"", e->i >= 0 ? ", " : "", dtype_name(c, e->dtype));
  put(c, out, ")");
}

// Types and shapes in ONNX's words, such as float32[n, 3]. Returns false for anything else.
static bool write_plainly(Ctx *c, Text *out, Ref e) {
  if (e->kind == K_TENSOR_TYPE) {
    put(c, out, "%s", e->dtype ? dtype_name(c, e->dtype) : "a tensor");
    if (e->kid[TENSOR_SHAPE]->kind == K_LIST) write_node(c, out, e->kid[TENSOR_SHAPE]);
  } else if (e->kind == K_SHAPE || (e->kind == K_SHAPE_TYPE && dims_of(e))) {
    write_node(c, out, e->kid[0]);
  } else if (e->kind == K_TUPLE_TYPE || e->kind == K_ANY_TYPE) {
    put(c, out, e->kind == K_ANY_TYPE ? "a sequence or an optional" : "a sequence");
  } else {
    return false;
  }
  return true;
}

static void write_node(Ctx *c, Text *out, Ref e) {
  if (out->n > LONGEST || (is_at_named_place(c) && write_plainly(c, out, e))) return;
  switch (e->kind) {
    // clang-format off
    case K_NONE: put(c, out, "None"); break;
    case K_STR: put(c, out, "\"%.80s\"", str_of(e)); break;
    case K_DTYPE: put(c, out, "%s", dtype_name(c, e->dtype)); break;
    case K_OP: put(c, out, "R.%s", e->op->name); break;
    case K_VAR: case K_SYM: case K_BUFFER: case K_GLOBAL: case K_EXTERN:
      put(c, out, "%s", name_of(e)); break;
    case K_INT:
      if (is_bool(e->dtype)) put(c, out, "%s", e->i ? "True" : "False");
      else put(c, out, "%" PRId64, e->i);
      break;
    case K_FLOAT: put(c, out, "%g", e->f); break;
    case K_LIST: write_items(c, out, "[", e, "]"); break;
    case K_TUPLE: write_items(c, out, "(", e, e->n == 1 ? ",)" : ")"); break;
    case K_ANY_TYPE: put(c, out, "R.Any"); break;
    case K_PRIM_TYPE: put(c, out, "T.%s", dtype_name(c, e->dtype)); break;
    case K_TENSOR_TYPE: write_tensor_type(c, out, e); break;
    case K_TUPLE_TYPE: write_items(c, out, "R.Tuple(", e, ")"); break;
    case K_FUNC_TYPE: write_items(c, out, "R.Callable(", e, ")"); break;
    case K_SHAPE_TYPE:
      if (dims_of(e)) write_items(c, out, "R.Shape(", e, ")");
      else put(c, out, "R.Shape(ndim=%" PRId64 ")", e->i);
      break;
    case K_SHAPE: write_items(c, out, "R.shape(", e, ")"); break;
    case K_CONST: write_items(c, out, "a constant ", e, ""); break;
    case K_CAST: write_items(c, out, format(c, "%s(", dtype_name(c, e->dtype)), e, ")"); break;
    case K_INTRIN: write_items(c, out, format(c, "%s(", intrinsic_info[e->i].name), e, ")"); break;
    case K_LOAD: write_node(c, out, e->kid[0]); write_node(c, out, e->kid[LOAD_INDICES]); break;
    case K_CALL: write_node(c, out, e->kid[0]); write_items(c, out, "(", e->kid[1], ")"); break;
    case K_ITEM: write_node(c, out, e->kid[0]); put(c, out, "[%" PRId64 "]", e->i); break;
    case K_MATCH_CAST: write_items(c, out, "R.match_cast(", e, ")"); break;
    case K_FUNC: write_items(c, out, "a function of ", e->kid[FUNC_PARAMS], ""); break;
    case K_KERNEL: write_items(c, out, "a kernel of ", e->kid[KERNEL_PARAMS], ""); break;
    case K_BRANCH: put(c, out, "an if on %s", show(c, e->kid[BRANCH_COND])); break;
    case K_BIND:
      put(c, out, "%s = %s%s", name_of(e->kid[BIND_VAR]), show(c, e->kid[BIND_VALUE]),
          e->i == PLAIN ? "" : e->i == DATAFLOW_LOCAL ? ", in a dataflow block" : ", in R.output");
      break;
    // clang-format on
    default:
      if (has_trait(e, BINARY))
        write_binary(c, out, e);
      else
        write_items(c, out, format(c, "%s(", kind_info[e->kind].name), e, ")");
  }
}

const char *show(Ctx *c, Ref e) {
  Text out = {0};
  write_node(c, &out, e);
  return out.n > LONGEST ? format(c, "%.*s...", LONGEST, out.at) : text_of(&out);
}

static const char *describe_side(Ctx *c, Pos pos, Ref part) {
  return format(c, "\n  %s%s%s", pos ? describe_pos(c, pos) : "", pos ? ": " : "",
                part ? show(c, part) : "nothing");
}

const char *describe_difference(Ctx *c, const Difference *d) {
  const char *where = d->function ? format(c, " in '%s'", d->function) : "";
  return format(c, "%s:%s%s", where, describe_side(c, d->a_pos, d->a),
                describe_side(c, d->b_pos, d->b));
}
