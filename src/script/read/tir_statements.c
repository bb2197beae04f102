// The calls that make TensorIR's statements: buffers, loops, blocks and their parts.
#include "script/read/reader.h"

void add_statement(Reader *r, Ref statement) { PUSH(r->c, current_kernel(r)->body, statement); }

static Val emitted(Reader *r, Ref statement) {
  add_statement(r, statement);
  return &none_value;
}

static Val frame(Reader *r, Ref statement) { return tagged(r, V_FRAME, LIST(r->c, statement)); }

static Block *current_block(Reader *r) {
  Block *block = current_kernel(r)->block;
  if (!block) fail(r->c, "this belongs directly in a `with T.sblock(...)`");
  return block;
}

// ---- Buffers. ----

// The parameters that every way to declare a buffer has, in this order.
#define BUFFER_PARAMS                                                               \
  "shape? dtype? data? strides? elem_offset? scope? align? offset_factor? layout? " \
  "buffer_type? axis_separators? byte_offset? annotations?"
enum { SHAPE, ELEMENT, DATA, STRIDES, OFFSET, SCOPE, LAYOUT = 8, BYTE_OFFSET = 11, ANNOTATIONS };

static Ref make_buffer(Reader *r, const Val *a, const char *scope) {
  Ctx *c = r->c;
  if (!a[SHAPE]) fail(c, "a buffer needs a shape");
  if (a[LAYOUT] && !(is_node(a[LAYOUT], K_STR) && same(to_text(r, a[LAYOUT]), "default")))
    fail(c, "only the default layout of a buffer is supported");
  const DType dtype = a[ELEMENT] ? to_dtype(r, a[ELEMENT]) : F32;
  if (!dtype) fail(c, "a buffer needs a data type");
  const Vals dims = one_or_many(r, a[SHAPE]);
  const Ref shape = to_dims(r, sequence(r, dims.n, dims.at));
  EACH (dim, shape)
    if (dim->kind == K_INT && dim->i < 0) fail(c, "a buffer's dimension cannot be negative");
  if (a[SCOPE] && *to_text(r, a[SCOPE])) scope = to_text(r, a[SCOPE]);
  Ref buffer = new_buffer(c, "buffer", dtype, shape, scope);
  r->symbol_uses++;
  const Ref strides = a[STRIDES] ? to_dims(r, a[STRIDES]) : NONE;
  if (strides->n && strides->n != shape->n) fail(c, "a buffer needs one stride for each dimension");
  if (strides->n) buffer = with_kid(c, buffer, BUFFER_STRIDES, strides);
  Ref offset = a[OFFSET] ? to_dim(r, a[OFFSET]) : NONE;
  if (a[BYTE_OFFSET])
    offset = to_dim(r, apply_binary(r, "//", a[BYTE_OFFSET], python_int(r, dtype_bytes(dtype))));
  return with_kid(c, buffer, BUFFER_OFFSET, offset);
}

static Val view_of(Reader *r, Ref source, Ref buffer) {
  return tagged(r, V_DEFINITION, NODE(r->c, K_VIEW, 0, source, buffer));
}

enum { AS_TYPE, PLAIN_BUFFER, BY_DIALECT, BLOCK_BUFFER, LOCAL_BUFFER, SHARED_BUFFER };

static Val declare_buffer(Reader *r, const Val *a, int how) {
  Ctx *c = r->c;
  const Ref buffer = make_buffer(r, a,
                                 how == LOCAL_BUFFER    ? "local"
                                 : how == SHARED_BUFFER ? "shared"
                                                        : NULL);
  if (a[DATA]) {
    const Ref data = to_scalar(r, a[DATA]);
    if (data->dtype != HANDLE) mismatch(r, "a handle, such as A.data", a[DATA]);
    return view_of(r, data, buffer);
  }
  if (how == AS_TYPE && r->fn) map_put(c, &r->fn->undeclared, buffer, buffer);
  if (how == AS_TYPE) return node_value(r, buffer);
  const bool of_block = how == BLOCK_BUFFER || (how == BY_DIALECT && written_before(r, BEFORE_24));
  return tagged(r, V_DEFINITION,
                NODE(c, K_ALLOC, of_block ? ALLOC_OF_BLOCK : ALLOC_PLAIN, buffer,
                     merge_attributes(r, empty_dict(c), a[ANNOTATIONS])));
}

// Gives the handle of a buffer that has no name of its own.
static BUILTIN(old_allocate) {
  if (a[3] && !truth_of(r, a[3])) fail(r->c, "an allocation's condition must be True");
  const Val given[ANNOTATIONS + 1] = {
      [SHAPE] = a[0], [ELEMENT] = a[1], [SCOPE] = a[2], [ANNOTATIONS] = a[4]};
  return new_value(r, (Value){.kind = V_DEFINITION,
                              .node = declare_buffer(r, given, PLAIN_BUFFER)->node,
                              .text = "data"});
}

static BUILTIN(old_allocate_const) {
  Ctx *c = r->c;
  Val definition = old_allocate(r, (Val[]){a[2], a[1], NULL, NULL, a[3]}, 0);
  Val data = define_in_kernel(r, definition, "constant");
  const Ref buffer = data->node->kid[ADDRESS_BUFFER], shape = buffer->kid[BUFFER_SHAPE];
  const Ref values = to_constant(r, a[0], buffer->dtype);
  const int64_t count = element_count(c, dims_of(values));
  if (!is_int(product(c, shape), count))
    fail(c, "%lld values do not fill the shape %s", (long long)count, show(c, shape));
  spend(r, 16 * count);
  for (int64_t i = 0; i < count; i++)
    add_statement(r,
                  store(c, buffer, unravel(c, shape, i64(c, i)), constant_element(c, values, i)));
  return container(r, V_ALIAS, 1, &data);
}

Val mutable_scalar(Reader *r, DType dtype) {
  if (!dtype) fail(r->c, "a scalar needs a data type");
  const Ref buffer = new_buffer(r->c, "scalar", dtype, INTS(r->c, 1), "local");
  return tagged(r, V_DEFINITION, allocate(r->c, ALLOC_SCALAR, buffer));
}

static BUILTIN(local_scalar) { return mutable_scalar(r, a[0] ? to_dtype(r, a[0]) : F32); }

static BUILTIN(buffer_view) {
  Ctx *c = r->c;
  const Ref source = to_buffer(r, a[0]);
  Val first = a[1]->n == 1 ? a[1]->items[0] : a[1];
  Ref shape = source->kid[BUFFER_SHAPE];
  DType dtype = source->dtype;
  if (is_node(first, K_STR)) {
    dtype = to_dtype(r, first);
    if (!dtype || !shape->n) fail(c, "this buffer cannot be viewed as %s", dtype_name(c, dtype));
    const Ref last = last_of(shape);
    const Ref bytes = mul(c, last, number(c, last->dtype, dtype_bytes(source->dtype)));
    shape = with_kid(c, shape, shape->n - 1,
                     floordiv(c, bytes, number(c, last->dtype, dtype_bytes(dtype))));
  } else {
    const Ref total = product(c, shape);
    shape = to_dims(r, first->kind == V_SEQUENCE ? first : a[1]);
    EACH (dim, shape)
      if (is_int(dim, -1))
        shape = with_kid(
            c, shape, dim_at,
            cast(c, dim->dtype, floordiv(c, total, product(c, list_drop(c, shape, dim_at)))));
  }
  const Ref buffer = new_buffer(c, "view", dtype, shape, str_of(source->kid[BUFFER_SCOPE]));
  return view_of(r, address(c, source, NONE),
                 with_kid(c, buffer, BUFFER_OFFSET, source->kid[BUFFER_OFFSET]));
}

static Ref to_region(Reader *r, Val v) {
  Ctx *c = r->c;
  if (is_node(v, K_REGION)) return v->node;
  Refs mins = {0}, extents = {0};
  if (is_node(v, K_BUFFER)) return whole_region(c, v->node);
  const Ref access = is_scalar_value(v) ? to_scalar(r, v) : NONE;
  if (access->kind != K_LOAD) mismatch(r, "a region of a buffer", v);
  EACH (index, access->kid[LOAD_INDICES]) {
    const bool vector = index->kind == K_RAMP;
    const Ref first = vector ? index->kid[RAMP_BASE] : index,
              one = number(c, element_of(first->dtype), 1);
    PUSH(c, &mins, first);
    PUSH(c, &extents,
         vector ? add(c,
                      mul(c, index->kid[RAMP_STRIDE],
                          number(c, one->dtype, dtype_lanes(index->dtype) - 1)),
                      one)
                : one);
  }
  return NODE(c, K_REGION, 0, access->kid[LOAD_BUFFER], list_of(c, &mins), list_of(c, &extents));
}

// A buffer over a region has the strides of the region's source, whether or not it says so.
static Ref with_region_strides(Ctx *c, Ref buffer, Ref source) {
  const Ref shape = buffer->kid[BUFFER_SHAPE], outer = source->kid[BUFFER_SHAPE];
  Refs strides = {0};
  bool dense = true;
  EACH (dim, shape) {
    const int axis = outer->n - shape->n + dim_at;
    const Ref stated = source->kid[BUFFER_STRIDES];
    const Ref stride =
        stated->n ? stated->kid[axis] : product(c, list_slice(c, outer, axis + 1, outer->n));
    dense &=
        is_int(dim, 1) || dims_equal(c, cast(c, I64, stride),
                                     product(c, list_slice(c, shape, dim_at + 1, shape->n))) == YES;
    PUSH(c, &strides, stride);
  }
  return dense || buffer->kid[BUFFER_STRIDES]->n
             ? buffer
             : with_kid(c, buffer, BUFFER_STRIDES, list_of(c, &strides));
}

// A view of a handle parameter becomes the parameter itself; see define_in_kernel.
static BUILTIN(match_buffer) {
  Ctx *c = r->c;
  if (is_node(a[0], K_SYM) && a[0]->node->dtype == HANDLE) {
    const Ref view = view_of(r, a[0]->node, make_buffer(r, a + 1, NULL))->node;
    return new_value(r, (Value){.kind = V_DEFINITION, .node = view, .text = "match"});
  }
  const Ref region = to_region(r, a[0]), source = region->kid[REGION_BUFFER],
            extents = region->kid[REGION_EXTENTS];
  Val given[ANNOTATIONS + 1];
  memcpy(given, a + 1, sizeof given);
  if (!given[SHAPE]) given[SHAPE] = from_dims(r, extents);
  if (!given[ELEMENT]) given[ELEMENT] = node_value(r, dtype_node(c, source->dtype));
  const Ref buffer = make_buffer(r, given, str_of(source->kid[BUFFER_SCOPE])),
            shape = buffer->kid[BUFFER_SHAPE];
  bool fitting = buffer->dtype == source->dtype && shape->n <= extents->n;
  EACH (extent, extents) {
    const int at = extent_at - (extents->n - shape->n);
    fitting &= dims_equal(c, cast(c, I64, extent),
                          at < 0 ? i64(c, 1) : cast(c, I64, shape->kid[at])) != NO;
  }
  if (!fitting)
    fail(c, "a %s buffer of shape %s does not match a %s region of shape %s",
         dtype_name(c, buffer->dtype), show(c, shape), dtype_name(c, source->dtype),
         show(c, extents));
  return view_of(r, region, with_region_strides(c, buffer, source));
}

// ---- Loops. ----

static Ref make_loop(Reader *r, LoopKind kind, Val start, Val stop, Val step, Val dtype) {
  Ctx *c = r->c;
  Ref first = NULL, last = NULL;
  to_operands(r, stop ? start : python_int(r, 0), stop ? stop : start, &first, &last);
  if (!is_integer(last->dtype) || dtype_lanes(last->dtype) != 1)
    mismatch(r, "an integer for a loop to count to", node_value(r, last));
  const DType counter = dtype ? to_dtype(r, dtype) : last->dtype;
  if (!is_integer(counter)) fail(c, "a loop counts in integers");
  const Ref stride = step ? to_scalar_as(r, step, counter) : NONE;
  const Ref var = new_sym(c, "i", counter);
  return NODE(c, K_FOR, kind, cast(c, counter, first),
              cast(c, counter, extent_between(c, first, last)),
              stride == NONE || is_int(stride, 1) ? NONE : cast(c, counter, stride), var, NONE,
              empty_dict(c), empty_list(c));
}

static Val annotated(Reader *r, Ref loop, Val annotations) {
  return frame(r,
               with_kid(r->c, loop, FOR_ATTRS, merge_attributes(r, empty_dict(r->c), annotations)));
}

static Val loop_of_kind(Reader *r, const Val *a, int kind) {
  if (a[5] && truth_of(r, a[5])) kind = UNROLLED;
  return annotated(r, make_loop(r, kind, a[0], a[1], a[3], a[4]), a[2]);
}

static BUILTIN(range) { return annotated(r, make_loop(r, SERIAL, a[0], a[1], a[2], NULL), a[3]); }

static BUILTIN(grid) {
  Refs loops = {0};
  for (int i = 0; i < a[0]->n; i++) {
    Val extent = a[0]->items[i];
    const bool pair = extent->kind == V_SEQUENCE && extent->n == 2;
    PUSH(r->c, &loops,
         make_loop(r, SERIAL, pair ? extent->items[0] : extent, pair ? extent->items[1] : NULL,
                   NULL, a[1]));
  }
  return tagged(r, V_FRAME, list_of(r->c, &loops));
}

static BUILTIN(thread_binding) {
  const bool short_form = a[1] && is_node(a[1], K_STR) && !a[2];
  Val thread = short_form ? a[1] : a[2];
  if (!thread) fail(r->c, "T.thread_binding needs a thread, such as \"threadIdx.x\"");
  const Ref loop = make_loop(r, THREAD_BOUND, a[0], short_form ? NULL : a[1], a[4], NULL);
  return annotated(r, with_kid(r->c, loop, FOR_THREAD, str(r->c, to_text(r, thread))), a[3]);
}

static BUILTIN(env_thread) {
  const Ref var = new_sym(r->c, "thread", a[1] ? to_dtype(r, a[1]) : I32);
  map_put(r->c, &current_kernel(r)->values, var, str(r->c, to_text(r, a[0])));
  return node_value(r, var);
}

// The frame's text marks a loop whose variable already has its name.
static BUILTIN(launch_thread) {
  Ctx *c = r->c;
  if (is_node(a[0], K_STR)) return thread_binding(r, (Val[]){a[1], a[0], NULL, NULL, NULL}, 0);
  const Ref tag = a[0]->node ? map_get(&current_kernel(r)->values, a[0]->node) : NULL;
  if (!tag) mismatch(r, "a thread's name or a T.env_thread", a[0]);
  const Ref var = a[0]->node;
  const Ref loop =
      make_loop(r, THREAD_BOUND, a[1], NULL, NULL, node_value(r, dtype_node(c, var->dtype)));
  return new_value(
      r, (Value){.kind = V_FRAME,
                 .text = "named",
                 .node = LIST(c, with_kid(c, with_kid(c, loop, FOR_VAR, var), FOR_THREAD, tag))});
}

// ---- Blocks. ----

static BUILTIN(block) {
  Ctx *c = r->c;
  return frame(r, NODE(c, K_BLOCK, 0, str(c, a[0] ? to_text(r, a[0]) : ""), empty_list(c), NONE,
                       NONE, NONE, empty_dict(c), NONE, empty_list(c)));
}

static BUILTIN(init) {
  if (current_block(r)->init != NONE) fail(r->c, "a block has only one T.init()");
  return frame(r, NONE);
}

static Val iter(Reader *r, IterKind kind, Ref value, Ref first, Ref extent) {
  Ctx *c = r->c;
  if (!is_integer(value->dtype) || !is_integer(extent->dtype))
    fail(c, "a block's axis counts in integers");
  promote(c, &value, &extent);
  const Ref var = new_sym(c, "v", value->dtype);
  return tagged(r, V_DEFINITION,
                NODE(c, K_ITER, kind, value, cast(c, var->dtype, first), extent, var));
}

static Val axis(Reader *r, const Val *a, int kind) {
  const bool pair = a[0]->kind == V_SEQUENCE && a[0]->n == 2;
  Ref first = NULL, stop = NULL;
  to_operands(r, pair ? a[0]->items[0] : python_int(r, 0), pair ? a[0]->items[1] : a[0], &first,
              &stop);
  return iter(r, kind, to_scalar_as(r, a[1], stop->dtype), first,
              extent_between(r->c, first, stop));
}

static BUILTIN(remap) {
  const char *kinds = to_text(r, a[0]);
  Vals axes = one_or_many(r, a[1]);
  if (strlen(kinds) != (size_t)axes.n || kinds[strspn(kinds, "SR")])
    fail(r->c, "T.axis.remap needs an 'S' or an 'R' for each of its %d loops, not '%s'", axes.n,
         kinds);
  for (int i = 0; i < axes.n; i++) {
    const Ref loop =
        is_node(axes.at[i], K_SYM) ? map_get(&current_kernel(r)->loops, axes.at[i]->node) : NULL;
    if (!loop) mismatch(r, "a loop's variable", axes.at[i]);
    axes.at[i] = iter(r, kinds[i] == 'S' ? SPATIAL : REDUCE, axes.at[i]->node, loop->kid[FOR_MIN],
                      loop->kid[FOR_EXTENT]);
  }
  return axes.n == 1 ? axes.at[0] : sequence(r, axes.n, axes.at);
}

static BUILTIN(make_range) { return sequence(r, 2, a); }

static BUILTIN(where) {
  Block *inside = current_block(r);
  const Ref cond = to_scalar_as(r, a[0], BOOL);
  if (cond->dtype != BOOL) mismatch(r, "a condition", a[0]);
  inside->where = inside->where == NONE ? cond : both(r->c, inside->where, cond);
  return &none_value;
}

static Val accesses(Reader *r, const Val *a, int writes) {
  const Vals given = one_or_many(r, a[0]->n == 1 ? a[0]->items[0] : a[0]);
  Refs regions = {0};
  for (int i = 0; i < given.n; i++) {
    const Ref region = to_region(r, given.at[i]);
    // A buffer with no memory cannot be accessed, and has no name to be printed by.
    if (!map_get(&current_kernel(r)->undeclared, region->kid[REGION_BUFFER]))
      PUSH(r->c, &regions, region);
  }
  *(writes ? &current_block(r)->writes : &current_block(r)->reads) = list_of(r->c, &regions);
  return &none_value;
}

static BUILTIN(block_attr) {
  Block *inside = current_block(r);
  inside->attrs = merge_attributes(r, inside->attrs, a[0]);
  // TVM's schedules leave this hint behind when they remove the buffers that it names.
  const char *hint = "layout_free_placeholders";
  EACH (buffer, dict_get(inside->attrs, hint) ? dict_get(inside->attrs, hint) : NONE)
    if (map_get(&r->fn->undeclared, buffer))
      inside->attrs = dict_set(r->c, inside->attrs, hint, NULL);
  return &none_value;
}

// ---- The rest. ----

static BUILTIN(attribute) {
  Ctx *c = r->c;
  Refs nest = {0};
  if (a[0]->kind == V_DICT && !a[1]) {
    for (int i = 0; i < a[0]->n; i += 2)
      push_all(
          c, &nest,
          attribute(r, (Val[]){python_int(r, 0), a[0]->items[i], a[0]->items[i + 1]}, 0)->node);
    return tagged(r, V_FRAME, list_of(c, &nest));
  }
  if (!a[1] || !a[2]) fail(c, "T.attr takes a dict, or a subject, a key and a value");
  return frame(r, NODE(c, K_ATTR, 0, to_attribute(r, a[0]), str(c, to_text(r, a[1])),
                       to_attribute(r, a[2]), empty_list(c)));
}

Val let_definition(Reader *r, Val value, DType dtype) {
  Ctx *c = r->c;
  const Ref given = dtype ? cast(c, dtype, to_scalar_as(r, value, dtype)) : to_scalar(r, value);
  const Ref var = new_var(c, "v", prim_type(c, given->dtype));
  return tagged(r, V_DEFINITION, let(c, var, given));
}

static BUILTIN(bind) {
  if (!a[2]) return let_definition(r, a[0], a[1] ? to_dtype(r, a[1]) : VOID);
  if (!is_node(a[2], K_SYM)) mismatch(r, "a variable", a[2]);
  add_statement(r, let(r->c, a[2]->node, to_scalar_as(r, a[0], a[2]->node->dtype)));
  return a[2];
}

// A literal only fills an empty body.
static BUILTIN(evaluate) {
  if (is_node(a[0], K_NONE) || (a[0]->kind <= V_NUMBER && is_literal(a[0]->node)))
    return &none_value;
  return emitted(r,
                 NODE(r->c, K_EVAL, 0, is_node(a[0], K_INTRIN) ? a[0]->node : to_scalar(r, a[0])));
}

Val emit_return(Reader *r, Val value) {
  const Ref result = current_kernel(r)->result;
  return emitted(r, NODE(r->c, K_RETURN, 0,
                         is_node(value, K_NONE) ? NONE : to_scalar_as(r, value, result->dtype)));
}

static BUILTIN(old_return) { return emit_return(r, a[0]); }
static BUILTIN(jump) { return emitted(r, node(r->c, variant, VOID, 0, 0, NULL)); }
static BUILTIN(nothing) { return &none_value; }

// Today's message is ("RuntimeError", [parts]).
BUILTIN(emit_assert) {
  Text message = {0};
  const Vals parts =
      one_or_many(r, a[1]->kind == V_SEQUENCE && a[1]->n == 2 ? a[1]->items[1] : a[1]);
  for (int i = 0; i < parts.n; i++)
    if (!is_node(parts.at[i], K_NONE)) put(r->c, &message, "%s", to_text(r, parts.at[i]));
  return emitted(r, assertion(r->c, to_scalar(r, a[0]), text_of(&message)));
}

static BUILTIN(func_attr) {
  if (!r->fn) fail(r->c, "this belongs in a function");
  r->fn->attrs = constant_attributes(r, r->fn->attrs, a[0]);
  return &none_value;
}

#define LOOP_PARAMS "start stop? annotations? step? dtype? unroll?"
#define AXIS_PARAMS "dom binding dtype?"
const Builtin tir_statement_builtins[] = {
    {"T.Buffer T.buffer T.buffer_decl", BUFFER_PARAMS, declare_buffer, AS_TYPE},
    {"T.decl_buffer", BUFFER_PARAMS, declare_buffer, PLAIN_BUFFER},
    {"T.alloc_buffer", BUFFER_PARAMS, declare_buffer, BY_DIALECT},
    {"T.sblock_alloc_buffer", BUFFER_PARAMS, declare_buffer, BLOCK_BUFFER},
    {"T.alloc_local", BUFFER_PARAMS, declare_buffer, LOCAL_BUFFER},
    {"T.alloc_shared", BUFFER_PARAMS, declare_buffer, SHARED_BUFFER},
    {"T.match_buffer", "param " BUFFER_PARAMS, match_buffer, 0},
    {"T.allocate", "extents dtype scope? condition? annotations?", old_allocate, 0},
    {"T.allocate_const", "data dtype extents annotations?", old_allocate_const, 0},
    {"T.local_scalar", "dtype?", local_scalar, 0},
    {".view", "buffer *shape", buffer_view, 0},
    {"range", "start stop? step? annotations?", range, 0},
    {"T.serial", LOOP_PARAMS, loop_of_kind, SERIAL},
    {"T.parallel", LOOP_PARAMS, loop_of_kind, PARALLEL},
    {"T.vectorized", LOOP_PARAMS, loop_of_kind, VECTORIZED},
    {"T.unroll", LOOP_PARAMS, loop_of_kind, UNROLLED},
    {"T.grid", "*extents dtype?", grid, 0},
    {"T.thread_binding", "start stop? thread? annotations? step?", thread_binding, 0},
    {"T.env_thread", "thread_tag dtype?", env_thread, 0},
    {"T.launch_thread", "thread extent", launch_thread, 0},
    {"T.sblock T.block", "name? no_realize?", block, 0},
    {"T.init", "", init, 0},
    {"T.axis.spatial T.axis.S", AXIS_PARAMS, axis, SPATIAL},
    {"T.axis.reduce T.axis.R", AXIS_PARAMS, axis, REDUCE},
    {"T.axis.scan", AXIS_PARAMS, axis, SCAN},
    {"T.axis.opaque", AXIS_PARAMS, axis, OPAQUE_ITER},
    {"T.axis.remap", "kinds bindings dtype?", remap, 0},
    {"T.Range I.Range", "begin end", make_range, 0},
    {"T.where", "predicate", where, 0},
    {"T.reads", "*regions", accesses, false},
    {"T.writes", "*regions", accesses, true},
    {"T.sblock_attr T.block_attr", "attrs", block_attr, 0},
    {"T.attr", "node attr_key? value?", attribute, 0},
    {"T.bind T.Bind T.LetStmt", "value type_annotation? var?", bind, 0},
    {"T.evaluate", "value", evaluate, 0},
    {"T.ret T.Return", "val", old_return, 0},
    {"T.break_loop T.Break", "", jump, K_BREAK},
    {"T.continue_loop T.Continue", "", jump, K_CONTINUE},
    {"T.Assert", "condition message error_kind?", emit_assert, 0},
    {"T.func_attr R.func_attr", "attrs", func_attr, 0},
    // These are read with the function's signature.
    {"T.func_name R.func_name R.func_ret_ty R.func_ret_type R.func_ret_struct_info", "value",
     nothing, 0},
    {"T.assume T.prefetch T.realize", "*arguments", nothing, 0},
    {0},
};
