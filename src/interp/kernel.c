// TensorIR statements. Every loop runs serially, in order.
#include "interp/machine.h"
#include "ir/op/define.h"

typedef enum { GO_ON, DO_BREAK, DO_CONTINUE, DO_RETURN } Control;

// A statement, an iteration variable or a list of them, with its children made ready to run.
typedef struct Statement Statement;
struct Statement {
  Ref node;
  Pos pos;
  int slot;            // of the variable that it defines
  bool opens_scope;    // a list that allocates or views
  const Expr *access;  // a store, as the load of the same place
  struct {
    const Expr *expr;
    const Statement *body;
  } part[];
};

static const Statement *compile_statement(Routine *r, Ref s) {
  Ctx *c = r->m->c;
  Statement *made = alloc(c, 1, sizeof *made + s->n * sizeof made->part[0]);
  *made = (Statement){.node = s, .pos = r->generated ? 0 : s->pos};
  EACH (part, s) {
    if (slot_has(s, part_at, DEFINES))
      made->slot = slot_of(r, part);
    else if (has_trait(part, SCALAR))
      made->part[part_at].expr = compile_expr(r, part);
    else if ((part->flags & HAS_PLACE) || s->kind == K_LIST ||
             (s->kind == K_BLOCK && part_at == BLOCK_ITERS))
      made->part[part_at].body = compile_statement(r, part);
    made->opens_scope |= part->kind == K_ALLOC || part->kind == K_VIEW;
  }
  if (s->kind == K_STORE)
    made->access = compile_expr(r, load(c, s->kid[STORE_BUFFER], s->kid[STORE_INDICES]));
  return made;
}

// ---- Buffers. ----

static int64_t new_region(Machine *m, Region region) {
  if (m->regions.n >> (62 - OFFSET_BITS)) fail(m->c, "too many buffers are in use at once");
  PUSH(m->c, &m->regions, region);
  return (int64_t)m->regions.n << OFFSET_BITS;
}

// A handle that leads nowhere gives a buffer that no access fits in.
static void point_buffer(Machine *m, Buffer *buffer, int64_t handle) {
  const uint64_t number = ((uint64_t)handle + (1ULL << (OFFSET_BITS - 1))) >> OFFSET_BITS;
  buffer->region = number - 1 < (uint64_t)m->regions.n ? m->regions.at[number - 1] : (Region){0};
  buffer->handle = handle;
  buffer->start = (int64_t)((uint64_t)handle - (number << OFFSET_BITS));
}

// Sets the sizes, strides and offset that `named` declares, and gives the bytes that they span.
static int64_t lay_out(Frame *f, Ref named) {
  Buffer *buffer = buffer_at(f, slot_of(f->routine, named));
  Ref shape = named->kid[BUFFER_SHAPE], strides = named->kid[BUFFER_STRIDES];
  Ref offset = named->kid[BUFFER_OFFSET];
  buffer->offset = offset == NONE ? 0 : evaluate_scalar(f, offset).i;
  int64_t compact = 1, last = buffer->offset, reach = 0;
  for (int i = shape->n - 1; i >= 0; i--) {
    const int64_t size = buffer->axes[i].size = evaluate_scalar(f, shape->kid[i]).i;
    buffer->axes[i].stride = strides->n ? evaluate_scalar(f, strides->kid[i]).i : compact;
    if (size < 0 || __builtin_mul_overflow(compact, size, &compact) ||
        __builtin_mul_overflow(buffer->axes[i].stride, MAX(size - 1, 0), &reach) ||
        __builtin_add_overflow(last, MAX(reach, 0), &last) || last >> OFFSET_BITS)
      fail(f->m->c, "dimension %d of '%s' cannot be %lld", i, name_of(named), (long long)size);
  }
  return compact && last >= 0 && !(last >> OFFSET_BITS) ? (last + 1) * dtype_bytes(named->dtype)
                                                        : 0;
}

uint64_t real_address(Machine *m, int64_t handle) {
  Buffer buffer;
  point_buffer(m, &buffer, handle);
  return (uintptr_t)buffer.region.data + (uint64_t)buffer.start;
}

static void view_handle(Frame *f, Ref named, int64_t handle) {
  lay_out(f, named);
  point_buffer(f->m, buffer_at(f, slot_of(f->routine, named)), handle);
}

static void allocate_buffer(Frame *f, Ref named) {
  const int64_t size = lay_out(f, named);
  const int64_t handle = new_region(f->m, (Region){hold_bytes(f->m, size), size, false});
  point_buffer(f->m, buffer_at(f, slot_of(f->routine, named)), handle);
}

// The view has the region's last dimensions, and so its strides.
static void view_region(Frame *f, Ref named, Ref region) {
  Ctx *c = f->m->c;
  Ref whole = region->kid[REGION_BUFFER], shape = named->kid[BUFFER_SHAPE];
  const Buffer *source = buffer_at(f, slot_of(f->routine, whole));
  Buffer *view = buffer_at(f, slot_of(f->routine, named));
  const int dropped = rank_of(whole) - shape->n;
  if (dropped < 0 || region->kid[REGION_MINS]->n != rank_of(whole) ||
      dtype_bytes(named->dtype) != dtype_bytes(whole->dtype))
    fail(c, "'%s' does not match its region of '%s'", name_of(named), name_of(whole));
  uint64_t offset = source->offset;
  EACH (min, region->kid[REGION_MINS]) {
    offset += evaluate_scalar(f, min).u * source->axes[min_at].stride;
    const int axis = min_at - dropped;
    if (axis < 0) continue;
    view->axes[axis].size = evaluate_scalar(f, region->kid[REGION_EXTENTS]->kid[min_at]).i;
    view->axes[axis].stride = source->axes[min_at].stride;
    if (view->axes[axis].size < 0) fail(c, "'%s' has a negative size", name_of(named));
    define_dim(f, shape->kid[axis], view->axes[axis].size);
  }
  EACH (stride, named->kid[BUFFER_STRIDES]) define_dim(f, stride, view->axes[stride_at].stride);
  EACH (dim, shape) check_dim(f, dim, view->axes[dim_at].size, dim_at, name_of(named));
  define_dim(f, named->kid[BUFFER_OFFSET], (int64_t)offset);
  view->offset = named->kid[BUFFER_OFFSET]->kind == K_SYM ? (int64_t)offset : 0;
  const uint64_t moved = (offset - view->offset) * dtype_bytes(named->dtype);
  point_buffer(f->m, view, (int64_t)(source->handle + moved));
}

// ---- Statements. ----

static Control run_statement(const Statement *s, Frame *f);

static Word part_value(const Statement *s, Frame *f, int slot) {
  return run_expr(s->part[slot].expr, f, 0);
}

static Control run_part(const Statement *s, Frame *f, int slot) {
  return s->part[slot].body ? run_statement(s->part[slot].body, f) : GO_ON;
}

static Control run_list(const Statement *s, Frame *f) {
  const Mark mark = mark_stacks(f->m);
  Control control = GO_ON;
  for (int i = 0; i < s->node->n && control == GO_ON; i++) control = run_part(s, f, i);
  if (s->opens_scope) unwind_stacks(f->m, mark);
  return control;
}

// All lanes are computed before any is stored.
static void store_lanes(const Statement *s, Frame *f, int lane) {
  enum { BATCH = 64 };
  const Expr *value = s->part[STORE_VALUE].expr, *mask = s->part[STORE_MASK].expr;
  const int count = MIN(dtype_lanes(value->node->dtype) - lane, BATCH);
  char *places[BATCH];
  Word words[BATCH];
  for (int i = 0; i < count; i++) {
    places[i] = NULL;
    if (mask && !run_expr(mask, f, lane + i).u) continue;
    words[i] = run_expr(value, f, lane + i);
    places[i] = element_address(s->access, f, lane + i);
  }
  if (count == BATCH) store_lanes(s, f, lane + BATCH);
  if (buffer_at(f, s->access->slot)->region.read_only)
    fail(f->m->c, "'%s' is a constant, which cannot be written to",
         name_of(s->node->kid[STORE_BUFFER]));
  for (int i = 0; i < count; i++)
    if (places[i]) write_word(places[i], value->dtype, words[i]);
}

// Whether the loop holds just loops and a block with an initial value, and is one that it reduces.
static bool is_reduction_loop(Ctx *c, Ref loop) {
  Ref inner = loop;
  while (inner->kind == K_FOR || (inner->kind == K_LIST && inner->n == 1)) inner = last_of(inner);
  if (inner->kind != K_BLOCK || !inner->kid[BLOCK_INIT]->n) return false;
  bool reduces = false;
  EACH (iter, inner->kid[BLOCK_ITERS]) {
    if (!mentions(c, iter->kid[ITER_VALUE], loop->kid[FOR_VAR])) continue;
    if (iter->i != REDUCE) return false;
    reduces = true;
  }
  return reduces;
}

static Control run_for(const Statement *s, Frame *f) {
  const Word first = part_value(s, f, FOR_MIN);
  const int64_t extent = part_value(s, f, FOR_EXTENT).i;
  const int64_t step = s->part[FOR_STEP].expr ? part_value(s, f, FOR_STEP).i : 1;
  if (step <= 0) fail(f->m->c, "a loop's step must be positive, but is %lld", (long long)step);
  // A reduction over nothing still gives its initial value, as it does once it is scheduled.
  if (extent <= 0 && is_reduction_loop(f->m->c, s->node)) {
    const bool outer = f->only_initialises;
    f->only_initialises = true;
    f->words[s->slot] = first;
    run_part(s, f, FOR_BODY);
    f->only_initialises = outer;
  }
  for (uint64_t done = 0; extent > 0 && done < (uint64_t)extent; done += step) {
    take_step(f->m);
    f->words[s->slot].u = first.u + done;
    const Control control = run_part(s, f, FOR_BODY);
    if (control == DO_RETURN) return control;
    if (control == DO_BREAK) break;
  }
  return GO_ON;
}

static Control run_while(const Statement *s, Frame *f) {
  while (part_value(s, f, WHILE_COND).u) {
    take_step(f->m);
    const Control control = run_part(s, f, WHILE_BODY);
    if (control == DO_RETURN) return control;
    if (control == DO_BREAK) break;
  }
  return GO_ON;
}

// The initial value is stored when every reduction variable is at its start.
static Control run_block(const Statement *s, Frame *f) {
  const Statement *iters = s->part[BLOCK_ITERS].body;
  bool starts = s->part[BLOCK_INIT].body;
  for (int i = 0; i < iters->node->n; i++) {
    const Statement *iter = iters->part[i].body;
    const Word value = f->words[iter->slot] = part_value(iter, f, ITER_VALUE);
    if (starts && iter->node->i == REDUCE)
      starts = value.i == (iter->part[ITER_MIN].expr ? part_value(iter, f, ITER_MIN).i : 0);
  }
  if (s->part[BLOCK_WHERE].expr && !part_value(s, f, BLOCK_WHERE).u) return GO_ON;
  const Control control = starts ? run_part(s, f, BLOCK_INIT) : GO_ON;
  return control == GO_ON && !f->only_initialises ? run_part(s, f, BLOCK_BODY) : control;
}

static Control run_statement(const Statement *s, Frame *f) {
  Ctx *c = f->m->c;
  Ref node = s->node;
  if (s->pos) c->pos = s->pos;
  switch (node->kind) {
    case K_LIST:
      return run_list(s, f);
    case K_FOR:
      return run_for(s, f);
    case K_WHILE:
      return run_while(s, f);
    case K_BLOCK:
      return run_block(s, f);
    case K_IF:
      return run_part(s, f, part_value(s, f, IF_COND).u ? IF_THEN : IF_ELSE);
    case K_ATTR:
      return run_part(s, f, ATTR_BODY);
    case K_BREAK:
      return DO_BREAK;
    case K_CONTINUE:
      return DO_CONTINUE;
    case K_RETURN:
      if (s->part[RETURN_VALUE].expr) f->result = part_value(s, f, RETURN_VALUE);
      return DO_RETURN;
    case K_STORE:
      store_lanes(s, f, 0);
      break;
    case K_LET:
      for (int lane = 0; lane < dtype_lanes(node->kid[LET_VAR]->dtype); lane++)
        f->words[s->slot + lane] = run_expr(s->part[LET_VALUE].expr, f, lane);
      break;
    case K_ALLOC:
      allocate_buffer(f, node->kid[ALLOC_BUFFER]);
      break;
    case K_VIEW:
      if (node->kid[VIEW_SOURCE]->kind == K_REGION)
        view_region(f, node->kid[VIEW_BUFFER], node->kid[VIEW_SOURCE]);
      else
        view_handle(f, node->kid[VIEW_BUFFER], evaluate_scalar(f, node->kid[VIEW_SOURCE]).i);
      break;
    case K_EVAL:
      if (s->part[EVAL_VALUE].expr) part_value(s, f, EVAL_VALUE);
      break;
    case K_ASSERT:
      if (part_value(s, f, ASSERT_COND).u) break;
      node = node->kid[ASSERT_MESSAGE];
      fail(c, "%s", node->kind == K_STR && *str_of(node) ? str_of(node) : "assertion failed");
    default:
      fail(c, "expected a statement, not %s", show(c, node));
  }
  return GO_ON;
}

// ---- Calls. ----

static void run_body(Frame *f) {
  Routine *kernel = f->routine;
  Ctx *c = f->m->c;
  const Pos caller = c->pos;
  if (!kernel->body)
    kernel->body =
        compile_statement(kernel, with_empty_reductions(c, kernel->node->kid[KERNEL_BODY]));
  run_statement(kernel->body, f);
  c->pos = caller;
}

static int64_t tensor_handle(Machine *m, const rx_value *value) {
  const bool constant = value->owner && rt_block_of(value)->home == RT_IN_WEIGHTS;
  return new_region(m,
                    (Region){value->as.tensor.data, rt_tensor_bytes(&value->as.tensor), constant});
}

// A tensor has no gaps and no offset, which is what a buffer's symbols for those must come to.
static void define_layout(Frame *f, Ref param, const rx_tensor *tensor) {
  Ref strides = param->kid[BUFFER_STRIDES];
  for (int64_t i = strides->n - 1, stride = 1; i >= 0; stride *= tensor->shape[i--])
    define_dim(f, strides->kid[i], stride);
  define_dim(f, param->kid[BUFFER_OFFSET], 0);
}

void run_kernel(Routine *kernel, const rx_value *args, rx_value *out) {
  Machine *m = kernel->m;
  Frame f = open_frame(kernel);
  Ref params = kernel->node->kid[KERNEL_PARAMS];
  EACH (param, params) {
    const rx_value *given = &args[param_at];
    if (param->kind == K_BUFFER) {
      define_from_value(&f, param, given, name_of(param));
      define_layout(&f, param, &given->as.tensor);
    } else if (param->dtype != HANDLE) {
      f.words[slot_of(kernel, param)] = word_from(m, param->dtype, given, name_of(param));
    } else if (given->kind == RX_VALUE_TENSOR) {
      f.words[slot_of(kernel, param)].i = tensor_handle(m, given);
    }
  }
  EACH (param, params) {
    if (param->kind != K_BUFFER) continue;
    check_against_type(&f, param, &args[param_at], name_of(param));
    view_handle(&f, param, tensor_handle(m, &args[param_at]));
  }
  run_body(&f);
  const DType dtype = kernel->node->dtype;
  *out = dtype ? scalar_value(dtype, f.result) : (rx_value){.kind = RX_VALUE_TUPLE};
}

static Word call_from_kernel(Frame *caller, Ref call) {
  enum { FRAME_BYTES = 2048 };
  Machine *m = caller->m;
  Routine *kernel = global_routine(m, call->kid[0]);
  check_runtime(m, rt_enter(m->t, FRAME_BYTES));
  take_step(m);
  Frame f = open_frame(kernel);
  Ref params = kernel->node->kid[KERNEL_PARAMS];
  EACH (param, params) {
    Ref given = call->kid[param_at + 1];
    if (param->kind == K_SYM)
      f.words[slot_of(kernel, param)] = cast_word(
          element_of(param->dtype), element_of(given->dtype), evaluate_scalar(caller, given));
  }
  EACH (param, params)
    if (param->kind == K_BUFFER)
      view_handle(&f, param, evaluate_scalar(caller, call->kid[param_at + 1]).i);
  run_body(&f);
  rt_leave(m->t, FRAME_BYTES);
  return f.result;
}

static Word call_host_from_kernel(Frame *f, Ref call) {
  Machine *m = f->m;
  rx_value *values = hold_values(m, call->n);
  for (int i = 1; i < call->n; i++) {
    if (call->kid[i]->dtype == HANDLE) fail(m->c, "a kernel cannot pass a handle to the host");
    evaluate_atom(f, call->kid[i], &values[i]);
  }
  check_runtime(m, rt_call_host(m->t, name_of(call), call->n - 1, values + 1, values));
  return call->dtype && values->kind ? word_from(m, call->dtype, values, "the result") : (Word){0};
}

Word run_effect(const Expr *e, Frame *f, int lane) {
  (void)lane;
  Ref call = e->node;
  if (call->i == I_PREFETCH || call->i == I_PREFETCH_NEAR) return (Word){0};
  const bool packed = call->i == I_CALL_PACKED && call->n && call->kid[0]->kind == K_STR;
  if (call->i != I_CALL && !packed)
    fail(f->m->c, "the interpreter cannot run %s", show(f->m->c, call));
  const Mark mark = mark_stacks(f->m);
  const Word result = packed ? call_host_from_kernel(f, call) : call_from_kernel(f, call);
  unwind_stacks(f->m, mark);
  return result;
}
