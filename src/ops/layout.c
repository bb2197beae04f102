#include "ops/layout.h"

#include <ctype.h>

#include "ir/op/lower.h"
#include "ops/axes.h"

bool is_split(Ref layout) {
  EACH (part, layout)
    if (is_block(part)) return true;
  return false;
}

Ref block_of(Ref layout, Ref axis) {
  EACH (part, layout)
    if (is_block(part) && part_axis(part) == axis) return part;
  return NULL;
}

Ref read_layout(Ctx *c, const char *text, const char *letters) {
  Refs parts = {0};
  size_t n_axes = 0;
  for (const char *p = text; *p; p++) {
    const char *start = p;
    int64_t size = 0;
    while (isdigit((unsigned char)*p) && size <= INT32_MAX) size = size * 10 + (*p++ - '0');
    const bool block = p > start;
    const char *letter = *p ? strchr(letters, toupper((unsigned char)*p)) : NULL;
    if (!letter || block == (*letter == *p) || strchr(p + 1, *p)) return NULL;
    if (block && (!size || size > INT32_MAX)) return NULL;
    PUSH(c, &parts, block ? INTS(c, letter - letters, size) : i64(c, letter - letters));
    n_axes += !block;
  }
  return n_axes == strlen(letters) ? list_of(c, &parts) : NULL;
}

const char *spell_layout(Ctx *c, Ref layout, const char *letters) {
  Text text = {0};
  EACH (part, layout) {
    const char letter = letters[part_axis(part)->i];
    if (is_block(part)) put(c, &text, "%d", (int)part->kid[1]->i);
    put(c, &text, "%c", is_block(part) ? tolower((unsigned char)letter) : letter);
  }
  return text_of(&text);
}

Ref layout_map(Ctx *c, Ref from, Ref to) {
  Refs vars = {0}, indices = {0};
  for (int i = 0; i < from->n; i++) PUSH(c, &vars, new_sym(c, format(c, "i%d", i), I64));
  EACH (part, to) {
    Ref axis = part_axis(part), joined = block_of(from, axis), cut = block_of(to, axis);
    Ref index = vars.at[list_find(from, joined == cut ? part : axis)];
    if (joined && joined != cut)
      index = add(c, mul(c, index, joined->kid[1]), vars.at[list_find(from, joined)]);
    if (cut && joined != cut)
      index = is_block(part) ? floormod(c, index, cut->kid[1]) : floordiv(c, index, cut->kid[1]);
    PUSH(c, &indices, index);
  }
  return NODE(c, K_INDEX_MAP, 0, list_of(c, &vars), list_of(c, &indices));
}

// ---- Calls in split layouts. ----

static bool has_blocks(const char *text) { return strpbrk(text, "0123456789"); }

static const char *operand_layout(const Call *k, int at) {
  return arg_str(k, k->signature->params[at].layout);
}

static const char *result_layout(const Call *k) {
  const bool stated = has_arg(k, "out_layout") && *arg_str(k, "out_layout");
  return stated ? arg_str(k, "out_layout") : operand_layout(k, 0);
}

// "NCHW" for "NCHW4c".
static const char *whole_axes(Ctx *c, const char *text) {
  Text letters = {0};
  for (const char *p = text; *p; p++)
    if (isupper((unsigned char)*p)) put_bytes(c, &letters, p, 1);
  return text_of(&letters);
}

static Ref own_parts(const Call *k, const char *text) {
  Ref layout = read_layout(k->c, text, whole_axes(k->c, text));
  if (!layout) refuse(k, "'%s' is not a layout", text);
  return layout;
}

bool splits_any_axis(const Call *k) {
  EACH (given, k->args)
    if (k->signature->params[given_at].layout && has_blocks(operand_layout(k, given_at)))
      return true;
  return has_blocks(result_layout(k));
}

bool has_split_layout(Ctx *c, Ref call) {
  const Call k = open_call(mod_open(c, NULL), call);
  return splits_any_axis(&k);
}

bool splits_matter(const Call *k) {
  if (!splits_any_axis(k)) return false;
  const char *text = operand_layout(k, 0), *letters = whole_axes(k->c, text);
  Ref from = read_layout(k->c, text, letters), to = read_layout(k->c, result_layout(k), letters);
  if (!from || !to) return false;  // the definition says what is wrong
  EACH (part, from)
    if (list_find(to, part) < 0 || (is_block(part) && strchr("DHW", letters[part_axis(part)->i])))
      return true;
  return from->n != to->n;
}

// The parts of a layout of its own axes, with each block moved to just after its axis. In that
// order the elements lie as they do in the plain layout.
static Ref blocks_beside_axes(Ctx *c, Ref layout) {
  Refs parts = {0};
  EACH (part, layout) {
    if (is_block(part)) continue;
    PUSH(c, &parts, part);
    if (block_of(layout, part)) PUSH(c, &parts, block_of(layout, part));
  }
  return list_of(c, &parts);
}

static Ref emit_reordered(Builder *b, Ref x, Ref from, Ref to) {
  Refs order = {0};
  EACH (part, to) PUSH(b->c, &order, i64(b->c, list_find(from, part)));
  return from == to ? x : OP(b, "permute_dims", x, list_of(b->c, &order));
}

static Ref emit_joined(Call *k, Ref x, const char *text) {
  Ctx *c = k->c;
  Ref layout = own_parts(k, text);
  if (!is_split(layout)) return x;
  Refs dims = {0};
  EACH (part, layout) {
    Ref dim = dim_at(x, part_at), block = block_of(layout, part_axis(part));
    if (is_block(part))
      require_equal(k, dim, block->kid[1], format(c, "a block of '%s' and its dimension", text));
    else
      PUSH(c, &dims, block ? simplify_dim(c, mul(c, dim, block->kid[1])) : dim);
  }
  x = emit_reordered(k->b, x, layout, blocks_beside_axes(c, layout));
  return OP(k->b, "reshape", x, shape_value(c, list_of(c, &dims)));
}

static Ref emit_split(Call *k, Ref x, const char *text) {
  Ctx *c = k->c;
  Ref layout = own_parts(k, text);
  if (!is_split(layout)) return x;
  Refs padded = {0}, dims = {0};
  EACH (dim, dims_of(x)) {
    Ref block = block_of(layout, i64(c, dim_at));
    Ref count = block ? simplify_dim(c, ceildiv(c, dim, block->kid[1])) : dim;
    PUSH(c, &dims, count);
    if (block) PUSH(c, &dims, block->kid[1]);
    PUSH(c, &padded, block ? simplify_dim(c, mul(c, count, block->kid[1])) : dim);
  }
  if (shapes_equal(c, dims_of(x), list_of(c, &padded)) != YES)
    x = OP(k->b, "relaxc.place", x, list_repeat(c, i64(c, 0), padded.n),
           shape_value(c, list_of(c, &padded)), scalar_constant(c, dtype_of(x), 0));
  x = OP(k->b, "reshape", x, shape_value(c, list_of(c, &dims)));
  return emit_reordered(k->b, x, blocks_beside_axes(c, layout), layout);
}

Ref expand_split_layouts(Call *k) {
  Ctx *c = k->c;
  Call plain = *k;
  EACH (given, k->args) {
    const Param *param = &k->signature->params[given_at];
    if (!param->layout) continue;
    const char *text = operand_layout(k, given_at);
    set_arg(&plain, param->name, emit_joined(k, given, text));
    set_arg(&plain, param->layout, str(c, whole_axes(c, text)));
  }
  if (has_arg(k, "out_layout"))
    set_arg(&plain, "out_layout", str(c, whole_axes(c, result_layout(k))));
  Ref result = emit(k->b, call_op(c, k->op->name, plain.args->n, plain.args->kid), NULL);
  return emit_split(k, result, result_layout(k));
}
