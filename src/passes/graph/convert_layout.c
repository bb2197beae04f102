// Gives convolutions the layouts that are asked for, and carries those through the operators that
// follow. A tensor's layout is a list of the parts of its original axes (see ops/layout.h), or NONE
// if it is as it was; a tuple's is a TUPLE of its fields' layouts.
#include "ops/layout.h"
#include "passes/common/functions.h"
#include "passes/graph/reorder.h"

typedef struct {
  Ref desired;  // operator -> [data], or a convolution's [data, kernel] or [data, kernel, output]
  Map written;
  Map layouts;  // new variable -> its layout
  Map pinned;   // the set of the old variables that an inner scope reads
} Converter;

// One call under conversion.
typedef struct {
  Ctx *c;
  Mod *mod;
  const Converter *converter;
  Ref call;
  Ref original;  // the call before any conversion, for its operands' types
  Ref layout;    // of its first tensor, never NONE
  Ref *wanted;   // per argument; NULL for the original layout
  Ref result;
} Conversion;

static Ref spelt_out(Ctx *c, Ref layout, int rank) {
  return layout && layout != NONE ? layout : all_axes(c, rank);
}

static Ref layout_of(const Converter *s, Ctx *c, Ref value) {
  if (value->kind != K_TUPLE)
    return map_get(&s->layouts, value) ? map_get(&s->layouts, value) : NONE;
  Refs fields = {0};
  EACH (field, value) PUSH(c, &fields, layout_of(s, c, field));
  return tuple(c, fields.n, fields.at);
}

static Ref field_layout(Ref layout, int field) {
  return layout->kind == K_TUPLE ? layout->kid[field] : layout;
}

static bool is_original(Ref layout) {
  EACH (part, layout)
    if (layout->kind == K_TUPLE ? !is_original(part) : !is_int(part, part_at)) return false;
  return true;
}

static bool is_same_layout(Ref from, Ref to) {
  if (from->kind != K_TUPLE) return from == to || (is_original(from) && is_original(to));
  EACH (field, from)
    if (!is_same_layout(field, field_layout(to, field_at))) return false;
  return true;
}

static Ref position_in(Ctx *c, Ref layout, Ref axis) {
  return i64(c, list_find(layout, i64(c, (axis->i + layout->n) % layout->n)));
}

static Ref positions_in(Ctx *c, Ref layout, Ref axes) {
  Refs positions = {0};
  EACH (axis, axes) PUSH(c, &positions, position_in(c, layout, axis));
  return node(c, (Kind)axes->kind, VOID, 0, positions.n, positions.at);
}

static Ref with_axis(Ctx *c, Ref part, int64_t axis) {
  return is_block(part) ? with_kid(c, part, 0, i64(c, axis)) : i64(c, axis);
}

// Where each original axis is, or the count of its blocks.
static Ref outer_positions(Ctx *c, Ref layout) {
  Refs positions = {0};
  for (int axis = 0; list_find(layout, i64(c, axis)) >= 0; axis++)
    PUSH(c, &positions, i64(c, list_find(layout, i64(c, axis))));
  return list_of(c, &positions);
}

// Whether each axis that the layout splits provably fills its blocks. Padding would reach the
// results of reductions, and an axis of size 1 would no longer broadcast.
static bool fills_blocks(Ctx *c, Ref type, Ref layout) {
  if (type->kind == K_TUPLE_TYPE) {
    EACH (field, type)
      if (!fills_blocks(c, field, field_layout(layout, field_at))) return false;
    return true;
  }
  EACH (part, layout) {
    if (!is_block(part)) continue;
    Ref dims = dims_of(type);
    if (!dims || !divide_exactly(c, dims->kid[part_axis(part)->i], part->kid[1])) return false;
  }
  return true;
}

// The value, or a call that is still to be bound, in the layout `to`.
static Ref in_layout(Builder *b, Ref value, Ref from, Ref to) {
  Ctx *c = b->c;
  if (is_same_layout(from, to)) return value;
  Ref type = type_of(c, value);
  if (type->kind != K_TUPLE_TYPE) {
    from = spelt_out(c, from, rank_of(value));
    to = spelt_out(c, to, outer_positions(c, from)->n);
    if (is_split(from) || is_split(to))
      return CALL_OP(c, "layout_transform", value, layout_map(c, from, to));
    return CALL_OP(c, "permute_dims", value, positions_in(c, from, to));
  }
  Refs fields = {0};
  for (int i = 0; i < type->n; i++) {
    Ref field = value->kind == K_TUPLE ? value->kid[i] : emit(b, item(c, value, i), NULL);
    PUSH(c, &fields, emit_atom(b, in_layout(b, field, field_layout(from, i), field_layout(to, i))));
  }
  return tuple(c, fields.n, fields.at);
}

// ---- What each kind of operator makes of its operand's layout. These may decline. ----

static bool permute_letters(Conversion *k, const char *name, Ref layout) {
  if (!has_param(k->c, k->call, name)) return true;
  const char *letters = str_of(call_arg(k->c, k->call, name));
  if ((int)strlen(letters) != outer_positions(k->c, layout)->n) return false;
  k->call = with_arg(k->c, k->call, name, str(k->c, spell_layout(k->c, layout, letters)));
  return true;
}

static Ref layout_between(Conversion *k, const char *name, Ref wanted) {
  const char *from = str_of(call_arg(k->c, k->call, name)), *to = str_of(wanted);
  Ref layout = read_layout(k->c, to, from);
  if (!layout)
    fail(k->c, "the desired layout '%s' is not a reordering of the %s '%s'", to, name, from);
  return layout;
}

static bool convert_convolution(Conversion *k, Ref desired) {
  Ctx *c = k->c;
  Ref weight = operand(k->call, 1);
  if (rank_of(weight) < 0) return false;
  k->wanted[1] = spelt_out(c, layout_of(k->converter, c, weight), rank_of(weight));
  if (desired) {
    k->wanted[0] = layout_between(k, "data_layout", desired->kid[0]);
    k->wanted[1] = layout_between(k, "kernel_layout", desired->kid[1]);
    k->result = layout_between(k, "out_layout", desired->kid[desired->n == 3 ? 2 : 0]);
  }
  return permute_letters(k, "data_layout", k->wanted[0]) &&
         permute_letters(k, "kernel_layout", k->wanted[1]) &&
         permute_letters(k, "out_layout", k->result);
}

static bool convert_named_layout(Conversion *k) {
  // A call whose own layouts are split stays as it is.
  if (has_split_layout(k->c, k->call)) return false;
  Ref desired = dict_get(k->converter->desired, format(k->c, "relax.%s", op_of(k->call)->name));
  if (has_param(k->c, k->call, "kernel_layout")) return convert_convolution(k, desired);
  if (desired && desired->n)
    k->result = k->wanted[0] = layout_between(k, "layout", desired->kid[0]);
  return permute_letters(k, "layout", k->result) && permute_letters(k, "out_layout", k->result);
}

// Whether the layout splits one of the axes that the call names.
static bool names_split_axis(const Conversion *k) {
  Ctx *c = k->c;
  const int rank = outer_positions(c, k->layout)->n;
  static const char *const names[] = {"axis", "axes", "channel_axis"};
  for (int i = 0; i < COUNT(names); i++) {
    Ref given = has_param(c, k->call, names[i]) ? call_arg(c, k->call, names[i]) : NONE;
    EACH (axis, given->kind == K_INT ? LIST(c, given) : given)
      if (axis->kind == K_INT && block_of(k->layout, i64(c, (axis->i + rank) % rank))) return true;
  }
  return false;
}

// Tensors that fill their blocks are joined, and cut, by whole blocks.
static bool count_in_blocks(Conversion *k) {
  Ctx *c = k->c;
  if (!is_call(k->call, "split")) return is_call(k->call, "concat");
  Ref cuts = call_arg(c, k->call, "indices_or_sections");
  const int rank = outer_positions(c, k->layout)->n;
  Ref size = block_of(k->layout, i64(c, (call_arg(c, k->call, "axis")->i + rank) % rank))->kid[1];
  EACH (cut, cuts) {
    Ref blocks = cut->kind == K_INT ? divide_exactly(c, i64(c, cut->i), size) : NULL;
    if (!blocks) return false;
    cuts = with_kid(c, cuts, cut_at, blocks);
  }
  k->call = with_arg(c, k->call, "indices_or_sections", cuts);
  return true;
}

static bool convert_axes(Conversion *k) {
  Ctx *c = k->c;
  if (names_split_axis(k) && !count_in_blocks(k)) return false;
  Ref moved = with_moved_axes(c, k->call, outer_positions(c, k->layout));
  if (!moved) return false;
  k->call = moved;
  // A batch norm's other results are vectors.
  if (is_call(moved, "nn.batch_norm")) k->result = TUPLE(c, k->result, NONE, NONE);
  return true;
}

static bool convert_indexed(Conversion *k) {
  EACH (given, k->call->kid[CALL_ARGS]) {
    if (is_tensor(given) && rank_of(given) != k->layout->n) return false;
    if (is_tensor(given)) k->wanted[given_at] = k->layout;
  }
  return convert_axes(k);
}

// Right if the axes that the indices address stay first and in order, and the updates have as many
// before their slices.
static bool convert_scatter_nd(Conversion *k) {
  const int depth = rank_of(operand(k->original, 1)) - 1;
  if (depth < 0 || depth > k->layout->n || rank_of(operand(k->original, 2)) != k->layout->n)
    return false;
  k->wanted[2] = k->layout;
  return is_original(list_slice(k->c, k->layout, 0, depth));
}

// As in TVM, the axes come out spelt and sorted. Which ones a bare squeeze drops may not be known.
static bool convert_reduction(Conversion *k) {
  Ctx *c = k->c;
  Ref given = call_arg(c, k->call, "axis");
  if (given == NONE && is_call(k->call, "squeeze")) return false;
  Ref all = all_axes(c, outer_positions(c, k->layout)->n);
  Ref wrapped = with_moved_axes(c, with_arg(c, k->call, "axis", spelt_out(c, given, all->n)), all);
  if (!wrapped) return false;
  Ref gone = call_arg(c, wrapped, "axis");
  // A squeeze keeps a named axis whose size is not 1.
  if (is_call(k->call, "squeeze") && rank_of(infer(k->mod, k->original)) != all->n - gone->n)
    return false;
  Refs positions = {0}, left = {0};
  EACH (part, k->layout) {
    int64_t axis = part_axis(part)->i;
    EACH (other, gone) axis -= other->i < part_axis(part)->i;
    if (list_find(gone, part_axis(part)) >= 0)
      PUSH(c, &positions, i64(c, part_at));
    else
      PUSH(c, &left, with_axis(c, part, axis));
  }
  k->call = with_arg(c, k->call, "axis", list_of(c, &positions));
  if (!has_param(c, k->call, "keepdims") || !call_arg(c, k->call, "keepdims")->i)
    k->result = list_of(c, &left);
  return true;
}

static bool convert_expand_dims(Conversion *k) {
  Ctx *c = k->c;
  Ref given = call_arg(c, k->call, "axis"), all = all_axes(c, k->layout->n + given->n);
  Ref added = positions_in(c, all, given);
  Refs old = {0}, result = {0};
  EACH (axis, all)
    if (list_find(added, axis) < 0) PUSH(c, &old, axis);
  int next = 0;
  EACH (axis, all)
    PUSH(c, &result, list_find(added, axis) >= 0 ? axis : old.at[k->layout->kid[next++]->i]);
  k->result = list_of(c, &result);
  return true;
}

static bool convert_permute_dims(Conversion *k) {
  Refs axes = {0};
  Ref given = call_arg(k->c, k->call, "axes");
  for (int i = 0; i < k->layout->n; i++)
    PUSH(k->c, &axes, given == NONE ? i64(k->c, k->layout->n - 1 - i) : given->kid[i]);
  k->call = with_arg(k->c, k->call, "axes", positions_in(k->c, k->layout, list_of(k->c, &axes)));
  k->result = NONE;
  return true;
}

// A tile's repeats are those of the last axes.
static bool convert_per_axis(Conversion *k) {
  Ctx *c = k->c;
  Ref repeats = is_call(k->call, "tile") ? call_arg(c, k->call, "repeats") : NULL;
  if (repeats && repeats->n < k->layout->n)
    k->call = with_arg(c, k->call, "repeats",
                       list_join(c, list_repeat(c, i64(c, 1), k->layout->n - repeats->n), repeats));
  return convert_axes(k);
}

// The first of the tensors of lowest rank, scalars aside, keeps its layout, and the others give
// their last axes the same one. Among equals, one that is split goes first.
static bool convert_elementwise(Conversion *k) {
  Ctx *c = k->c;
  Ref args = k->original->kid[CALL_ARGS], leader = NULL;
  int least = 0, highest = 0;
  EACH (given, args) {
    if (!is_tensor(given) || !rank_of(given)) continue;
    if (rank_of(given) < 0) return false;
    Ref own = spelt_out(c, layout_of(k->converter, c, operand(k->call, given_at)), rank_of(given));
    if (!leader || rank_of(given) < least ||
        (rank_of(given) == least && is_split(own) && !is_split(leader))) {
      leader = own;
      least = rank_of(given);
    }
    highest = MAX(highest, rank_of(given));
  }
  if (!leader) return false;
  EACH (given, args) {
    if (!is_tensor(given) || !rank_of(given)) continue;
    const int extra = rank_of(given) - least;
    Refs axes = {0};
    push_all(c, &axes, all_axes(c, extra));
    EACH (part, leader) PUSH(c, &axes, with_axis(c, part, part_axis(part)->i + extra));
    k->wanted[given_at] = list_of(c, &axes);
    if (rank_of(given) == highest) k->result = k->wanted[given_at];
  }
  return true;
}

typedef bool (*Rule)(Conversion *);

// NULL if the operator gets its operands in their original layout.
static Rule rule_for(Ref call) {
  static const Rule rules[] = {[BY_AXES] = convert_axes,
                               [DROPS_AXES] = convert_reduction,
                               [INDEXED] = convert_indexed,
                               [PER_AXIS] = convert_per_axis,
                               [BY_LAYOUT] = convert_named_layout};
  // These could be converted, but the result would not be TVM's.
  if (word_in("clip where ewise_fma nn.leakyrelu nn.softplus nn.log_softmax nn.pad relaxc.place "
              "vision.roi_align vision.roi_pool",
              op_of(call)->name))
    return NULL;
  if (is_call(call, "expand_dims")) return convert_expand_dims;
  if (is_call(call, "scatter_nd")) return convert_scatter_nd;
  if (is_call(call, "permute_dims")) return convert_permute_dims;
  return has_op_flag(call, ELEMENTWISE) ? convert_elementwise : rules[op_of(call)->order];
}

// The operators that are named could take blocks too, but the result would not be TVM's.
static bool takes_blocks(Ref call, Rule rule) {
  if (word_in("squeeze nn.batch_norm image.resize2d image.resize3d", op_of(call)->name))
    return false;
  return rule == convert_named_layout || rule == convert_axes || rule == convert_reduction ||
         rule == convert_elementwise;
}

static bool apply_rule(Conversion *k) {
  Ref first = k->call->kid[CALL_ARGS]->n ? operand(k->call, 0) : NONE;
  Ref type = first == NONE ? NONE : type_of(k->c, first);
  Ref layout = layout_of(k->converter, k->c, first);
  if (type->kind == K_TUPLE_TYPE && type->n) {
    EACH (field, type)
      if (rank_of(field) < 0) return false;
    layout = field_layout(layout, 0);
    type = type->kid[0];
  }
  if (type->kind != K_TENSOR_TYPE || rank_of(type) < 0) return false;
  k->layout = k->result = k->wanted[0] = spelt_out(k->c, layout, rank_of(type));
  const Rule rule = rule_for(k->call);
  if (!rule || (is_split(k->layout) && !takes_blocks(k->call, rule))) return false;
  return (rank_of(type) || rule == convert_elementwise) && rule(k);
}

static bool all_fill_blocks(const Conversion *k) {
  EACH (given, k->original->kid[CALL_ARGS]) {
    Ref wanted = k->wanted[given_at];
    if (wanted && is_split(wanted) && !fills_blocks(k->c, type_of(k->c, given), wanted))
      return false;
  }
  return !is_split(k->result) || fills_blocks(k->c, infer(k->mod, k->original), k->result);
}

// ---- Bindings. ----

static Ref in_original_layout(Builder *b, const Converter *s, Ref atom) {
  return emit_atom(b, in_layout(b, atom, layout_of(s, b->c, atom), NONE));
}

// Gives the converted value, and its layout in `layout`.
static Ref convert_value(Builder *b, Converter *s, Ref binding, Ref value, Ref *layout) {
  Ctx *c = b->c;
  *layout = NONE;
  if (value->kind == K_ITEM) *layout = field_layout(layout_of(s, c, value->kid[0]), (int)value->i);
  if (value->kind == K_TUPLE || value->kind == K_VAR) *layout = layout_of(s, c, value);
  if (value->kind == K_MATCH_CAST) {
    Ref source = value->kid[MATCH_VALUE], type = value->kid[MATCH_TYPE];
    Ref own = layout_of(s, c, source);
    if (!is_tensor(source) || !dims_of(type) || is_original(own) || is_split(own))
      return with_kid(c, value, MATCH_VALUE, in_original_layout(b, s, source));
    *layout = own;
    return match_cast(c, source,
                      with_kid(c, type, TENSOR_SHAPE, list_pick(c, dims_of(type), *layout)));
  }
  if (value->kind != K_CALL) return value;
  Ref args = value->kid[CALL_ARGS];
  Conversion k = {.c = c,
                  .mod = b->mod,
                  .converter = s,
                  .call = value,
                  .original = bound_value(binding),
                  .wanted = NEW(c, Ref, args->n + 1)};
  const bool converted = op_of(value) && is_movable(b->mod, &s->written, binding) &&
                         apply_rule(&k) && all_fill_blocks(&k);
  if (converted) value = k.call;
  if (converted) *layout = k.result;
  Refs new_args = {0};
  EACH (given, value->kid[CALL_ARGS]) {
    Ref wanted = converted && k.wanted[given_at] ? k.wanted[given_at] : NONE;
    PUSH(c, &new_args, emit_atom(b, in_layout(b, given, layout_of(s, c, given), wanted)));
  }
  return with_kid(c, value, CALL_ARGS, list_of(c, &new_args));
}

// A variable may stay in another layout only while every reader goes through here: so not if it
// leaves its block, a local function captures it, or something writes to it.
static Ref convert(Builder *b, Ref binding, Ref value, void *arg) {
  Converter *s = arg;
  Ctx *c = b->c;
  if (binding->i == PLAIN) return value;
  Ref var = bound_var(binding), layout = NONE;
  if (value->kind == K_ITEM && binding->i == DATAFLOW_OUTPUT) {
    Ref whole = in_original_layout(b, s, value->kid[ITEM_TUPLE]);
    return whole->kind == K_TUPLE ? emit(b, whole->kid[value->i], name_of(var)) : value;
  }
  if (value->kind == K_MATCH_CAST && binding->i == DATAFLOW_OUTPUT)
    return with_kid(c, value, MATCH_VALUE, in_original_layout(b, s, value->kid[MATCH_VALUE]));
  Ref result = convert_value(b, s, binding, value, &layout);
  if (is_original(layout)) return result;
  const bool restore =
      binding->i == DATAFLOW_OUTPUT || map_get(&s->written, var) || map_get(&s->pinned, var);
  if (!restore || !is_atom(result)) result = emit(b, result, restore ? NULL : name_of(var));
  if (!restore) {
    map_put(c, &s->layouts, result, layout);
    return result;
  }
  result = in_layout(b, result, layout, NONE);
  return is_atom(result) ? emit(b, result, name_of(var)) : result;
}

static Ref convert_within(Mod *m, Ref name, Ref func, void *arg) {
  Converter *s = arg;
  (void)name;
  EACH (inner, find_all(m->c, func->kid[FUNC_BODY], K_FUNC))
    add_to_set(m->c, &s->pinned, free_vars(m->c, inner));
  return is_region(func) ? func : rewrite_function(m, func, convert, s);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Converter s = {.desired = pass_arg(c, args, "desired_layouts"),
                 .written = find_written(mod_open(c, module))};
  if (pass_arg(c, args, "layout_cb") != NONE) fail(c, "a layout_cb function is not supported");
  if (s.desired->kind != K_DICT)
    fail(c, "desired_layouts must be a dict, such as {\"relax.nn.conv2d\": [\"NHWC\", \"OHWI\"]}");
  for (int i = 0; i < s.desired->n; i += 2) {
    const char *name = str_of(s.desired->kid[i]);
    const int n = name_list(c, s.desired->kid[i + 1], "desired_layouts")->n;
    if (!starts_with(name, "relax.") || !find_op(c, name + strlen("relax.")))
      fail(c, "'%s' is not an operator's name, as \"relax.nn.conv2d\" is", name);
    if (strstr(name, ".conv") && n != 2 && n != 3)
      fail(c, "'%s' needs a layout for its data, its kernel and optionally its result", name);
  }
  return map_functions(c, module, convert_within, &s);
}

const Pass convert_layout_pass = {"ConvertLayout", "desired_layouts: attr, layout_cb: attr = None",
                                  "Gives convolutions and what follows them other layouts", run};
