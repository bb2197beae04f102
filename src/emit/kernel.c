// Kernels as C functions.
#include "emit/kernel.h"

#include "base/file.h"
#include "ir/op/define.h"

enum { STACK_BYTES = 8 << 10 };  // larger buffers come from the thread's scratch memory

static const char *declared_type(Writer *w, Ref var) {
  if (var->kind == K_SYM) return format(w->c, "%s ", value_type(w->emitter, var->dtype));
  const char *space = w->launch ? map_get(&w->launch->spaces, var) : "";
  return format(w->c, "%s%s *", space ? space : "RT_GLOBAL ",
                stored_type(w->emitter, element_of(var->dtype)));
}

void declare(Writer *w, Ref var, const char *value) {
  const char *type = declared_type(w, var);
  if (w->launch) value = format(w->c, "(%s)(%s)", type, value);  // C++ converts less by itself
  line(w, "RT_UNUSED %sconst %s = %s;", type, name_variable(w, var), value);
}

static void write_let(Writer *w, Ref var, Ref value) {
  Ctx *c = w->c;
  declare(w, var, c_expr(w, value));
  const Interval range =
      is_signed(var->dtype) ? bounds_of(c, &w->facts, value) : (Interval){-1, -1};
  if (range.lo >= 0)
    assume_bounds(c, &w->facts, var, i64(c, 0), range.hi < INT64_MAX ? i64(c, range.hi) : NULL);
}

static void write_check(Writer *w, const char *failure, const char *message) {
  if (w->launch)
    line(w, "if (%s) { rt_record(t, %d, 0, 0, 0); return; }", failure, message_number(w, message));
  else
    line(w, "if (%s) return rt_fail(t, \"%%s\", %s);", failure, c_string(w->c, message));
}

// A buffer of a block's or of a thread's own.
static void write_own_buffer(Writer *w, Ref buffer, Ref count) {
  Ctx *c = w->c;
  if (count->kind != K_INT) fail(c, "on a GPU, '%s' needs a fixed size", name_of(buffer));
  const char *array = format(c, "%s %s[%lld];", stored_type(w->emitter, buffer->dtype),
                             name_variable(w, buffer), (long long)MAX(count->i, 1));
  map_put(c, &w->launch->spaces, buffer, is_shared(buffer) ? "RT_SHARED_POINTER " : "");
  if (is_shared(buffer))
    put(c, &w->launch->shared, "  RT_SHARED %s\n", array);
  else
    line(w, "%s", array);
}

static void write_alloc(KernelWriter *k, Ref buffer) {
  Writer *w = &k->w;
  Ctx *c = w->c;
  Ref count = product(c, buffer->kid[BUFFER_SHAPE]);
  if (buffer->kid[BUFFER_STRIDES]->n || buffer->kid[BUFFER_OFFSET] != NONE) {
    Refs last = {0};
    EACH (dim, buffer->kid[BUFFER_SHAPE]) PUSH(c, &last, sub(c, dim, i64(c, 1)));
    count = add(c, flat_index(c, buffer, list_of(c, &last)), i64(c, 1));
  }
  Ref bytes = mul(c, count, i64(c, dtype_bytes(buffer->dtype)));
  if (w->launch) {
    write_own_buffer(w, buffer, count);
    return;
  }
  if (is_int(count, 1) &&
      dtype_lanes(buffer->dtype) > 1) {  // declared so that it can be a register
    const char *name = new_name(w, name_of(buffer));
    line(w, "%s %s;", stored_type(w->emitter, buffer->dtype), name);
    map_put(c, &w->names, buffer, format(c, "((%s)&%s)", declared_type(w, buffer), name));
    return;
  }
  if (k->device < 0 && bytes->kind == K_INT && bytes->i >= 0 && bytes->i <= STACK_BYTES) {
    const char *type = stored_type(w->emitter, element_of(buffer->dtype));
    line(w, "RT_UNUSED %s%s %s[%lld];", bytes->i >= 64 ? "_Alignas(64) " : "", type,
         name_variable(w, buffer), (long long)MAX(count->i * dtype_lanes(buffer->dtype), 1));
    return;
  }
  const char *take =
      k->device < 0 ? "rt_scratch(t" : format(c, "rt_device_scratch(t, %d", k->device);
  declare(w, buffer, format(c, "%s, base + %d, %s)", take, k->slots++, c_expr(w, bytes)));
  line(w, "if (!%s) return 1;", c_expr(w, buffer));
  k->most_slots = MAX(k->most_slots, k->slots);
}

// A buffer over a region takes the region's strides, which define any symbols among its own.
static void write_region_view(Writer *w, Ref region, Ref buffer) {
  Ctx *c = w->c;
  Ref source = region->kid[REGION_BUFFER], mins = region->kid[REGION_MINS],
      shape = buffer->kid[BUFFER_SHAPE];
  Ref start = flat_index(c, source, mins), offset = buffer->kid[BUFFER_OFFSET];
  if (shape->n > mins->n || source->dtype != buffer->dtype)
    fail(c, "'%s' does not match its region", name_of(buffer));
  EACH (dim, shape) {
    const int axis = mins->n - shape->n + dim_at;
    Ref next = flat_index(c, source, with_kid(c, mins, axis, add(c, mins->kid[axis], i64(c, 1))));
    Ref stride = simplify(c, NULL, sub(c, next, start)), strides = buffer->kid[BUFFER_STRIDES];
    Ref pairs[2][2] = {{dim, region->kid[REGION_EXTENTS]->kid[axis]},
                       {strides->n ? strides->kid[dim_at] : NONE, stride}};
    for (int i = 0; i < 2; i++)
      if (pairs[i][0]->kind == K_SYM && !map_get(&w->names, pairs[i][0]))
        write_let(w, pairs[i][0], cast(c, pairs[i][0]->dtype, pairs[i][1]));
    Ref dense = product(c, list_slice(c, shape, dim_at + 1, shape->n));
    if (!strides->n && !is_int(dim, 1) && dims_equal(c, stride, dense) != YES)
      fail(c, "'%s' matches a region with gaps, so it needs strides", name_of(buffer));
  }
  if (offset->kind == K_SYM && !map_get(&w->names, offset))
    write_let(w, offset, cast(c, offset->dtype, start));
  const char *first = c_element(w, source, mins);
  declare(w, buffer, format(c, "&%s - %s", first, offset == NONE ? "0" : c_expr(w, offset)));
}

static void write_block(KernelWriter *k, Ref s) {
  Writer *w = &k->w;
  Ctx *c = w->c;
  line(w, s->kid[BLOCK_WHERE] == NONE ? "%s{" : "if (%s) {",
       s->kid[BLOCK_WHERE] == NONE ? "" : c_expr(w, s->kid[BLOCK_WHERE]));
  Ref first = boolean(c, true);
  EACH (iter, s->kid[BLOCK_ITERS]) {
    write_let(w, iter->kid[ITER_VAR], iter->kid[ITER_VALUE]);
    if (iter->i == REDUCE)
      first = both(c, first, arith(c, K_EQ, iter->kid[ITER_VAR], iter->kid[ITER_MIN]));
  }
  // The block's own buffers are visible to its init.
  Ref body = s->kid[BLOCK_BODY];
  int own = 0;
  while (own < body->n && (body->kid[own]->kind == K_ALLOC || body->kid[own]->kind == K_VIEW))
    own++;
  if (s->kid[BLOCK_INIT] != NONE)
    body = list_insert(c, body, own, when(c, first, s->kid[BLOCK_INIT]));
  write_statements(k, body);
  line(w, "}");
}

// Wraps the statements written so far into a function.
static void finish_function(KernelWriter *k, Text *out, const char *head) {
  Ctx *c = k->w.c;
  put(c, out, "%s {\n", head);
  if (k->most_slots) put(c, out, "  const int base = t->top;\n  t->top += %d;\n", k->most_slots);
  put(c, out, "%s%s%s  return t->failed;\n}\n", text_of(&k->w.out), k->returns ? "done:\n" : "",
      k->most_slots ? "  t->top = base;\n" : "");
}

static void write_loop(KernelWriter *k, Ref s, const char *begin, const char *end) {
  Writer *w = &k->w;
  Ctx *c = w->c;
  Ref var = s->kid[FOR_VAR], step = s->kid[FOR_STEP];
  if (step != NONE && bounds_of(c, &w->facts, step).lo < 1)
    write_check(w, format(c, "%s < 1", c_expr(w, step)), "a loop's step must be positive");
  if (bounds_of(c, &w->facts, s->kid[FOR_MIN]).lo >= 0)
    assume_bounds(c, &w->facts, var, i64(c, 0),
                  w->launch ? add(c, s->kid[FOR_MIN], s->kid[FOR_EXTENT]) : NULL);
  Ref extent = s->kid[FOR_EXTENT];
  if (s->i == UNROLLED)
    line(w, "#pragma %sunroll %d", w->launch ? "" : "GCC ",
         extent->kind == K_INT ? (int)MAX(MIN(extent->i, 64), 1) : 4);

  const char *name = name_variable(w, var), *stride = step == NONE ? "1" : c_expr(w, step);
  line(w, "for (int64_t %s = %s, %s_end = %s; %s < %s_end; %s += %s) {", name, begin, name, end,
       name, name, name, stride);
  write_statements(k, s->kid[FOR_BODY]);
  line(w, "}");
}

// The body becomes a function of a range, and what it uses travels in a struct.
static void write_parallel_loop(KernelWriter *k, Ref s) {
  Ctx *c = k->w.c;
  const char *symbol = format(c, "%s_part%d", k->symbol, (*k->n_helpers)++);
  KernelWriter part = {.w = {c, k->w.emitter, .indent = 1, .on_failure = "return 1"},
                       .helpers = k->helpers,
                       .device = -1,
                       .in_parallel = true};
  Text fields = {0}, values = {0};
  line(&part.w, "RT_UNUSED const struct %s *const from = shared;", symbol);
  EACH (var, free_vars(c, s)) {
    if (!map_get(&k->w.names, var)) continue;
    if (map_get(&k->w.facts.lower, var)) assume_bounds(c, &part.w.facts, var, i64(c, 0), NULL);
    put(c, &fields, " %sf%d;", declared_type(&k->w, var), var_at);
    put(c, &values, ", %s", c_expr(&k->w, var));
    declare(&part.w, var, format(c, "from->f%d", var_at));
  }
  write_loop(&part, s, "from->first + begin", "from->first + end");
  put(c, k->helpers, "struct %s { int64_t first;%s };\n", symbol, text_of(&fields));
  finish_function(
      &part, k->helpers,
      format(c, "static int %s(rt_thread *t, const void *shared, int64_t begin, int64_t end)",
             symbol));
  const char *first = c_expr(&k->w, s->kid[FOR_MIN]);
  Ref attrs = s->kid[FOR_ATTRS],
      worth = attrs->kind == K_DICT ? dict_get(attrs, WORTH_THREADS) : NULL;
  line(&k->w, "if (rt_parallel(t, %s, &(struct %s){%s%s}, %s, %s)) return 1;", symbol, symbol,
       first, text_of(&values), c_expr(&k->w, s->kid[FOR_EXTENT]),
       worth && worth->dtype == BOOL ? c_expr(&k->w, worth) : "true");
}

static void write_for(KernelWriter *k, Ref s) {
  Ctx *c = k->w.c;
  if (grid_axis(s) >= 0) {
    write_launch(k, s);
    return;
  }
  if (s->i == PARALLEL && !k->in_parallel && k->device < 0 && s->kid[FOR_STEP] == NONE &&
      !find_all(c, s, K_RETURN)->n) {
    write_parallel_loop(k, s);
    return;
  }
  const char *begin = c_expr(&k->w, s->kid[FOR_MIN]);
  write_loop(k, s, begin, c_expr(&k->w, add(c, s->kid[FOR_MIN], s->kid[FOR_EXTENT])));
}

static void write_nested(KernelWriter *k, const char *head, Ref body) {
  line(&k->w, "%s{", head);
  write_statements(k, body);
  line(&k->w, "}");
}

static const char *assertion_text(Ctx *c, Ref message) {
  Text text = {0};
  EACH (part, find_all(c, message, K_STR)) put(c, &text, "%s%s", part_at ? " " : "", str_of(part));
  return text.n ? text.at : "an assertion failed";
}

void write_statement(KernelWriter *k, Ref s) {
  Writer *w = &k->w;
  Ctx *c = w->c;
  if (s->pos) c->pos = s->pos;
  switch (s->kind) {
    // clang-format off
    case K_STORE: write_store(w, s); break;
    case K_LET: write_let(w, s->kid[LET_VAR], s->kid[LET_VALUE]); break;
    case K_ALLOC: write_alloc(k, s->kid[ALLOC_BUFFER]); break;
    case K_FOR: write_for(k, s); break;
    case K_BLOCK: write_block(k, s); break;
    case K_LIST: write_nested(k, "", s); break;
    case K_ATTR: write_nested(k, "", s->kid[ATTR_BODY]); break;
    case K_WHILE: write_nested(k, format(c, "while (%s && !t->failed) ", c_expr(w, s->kid[0])), s->kid[WHILE_BODY]); break;
    case K_EVAL: line(w, "(void)%s;", c_expr(w, s->kid[EVAL_VALUE])); break;
    case K_BREAK: line(w, "break;"); break;
    case K_CONTINUE: line(w, "continue;"); break;
    // clang-format on
    case K_VIEW:
      if (w->launch)
        map_put(c, &w->launch->spaces, s->kid[VIEW_BUFFER],
                map_get(&w->launch->spaces, s->kid[VIEW_SOURCE]->kid[0]));
      if (s->kid[VIEW_SOURCE]->kind == K_REGION)
        write_region_view(w, s->kid[VIEW_SOURCE], s->kid[VIEW_BUFFER]);
      else
        declare(w, s->kid[VIEW_BUFFER], c_expr(w, s->kid[VIEW_SOURCE]));
      break;
    case K_IF:
      write_nested(k, format(c, "if (%s) ", c_expr(w, s->kid[IF_COND])), s->kid[IF_THEN]);
      if (s->kid[IF_ELSE]->n) write_nested(k, "else ", s->kid[IF_ELSE]);
      break;
    case K_ASSERT:
      write_check(w, format(c, "!%s", c_expr(w, s->kid[ASSERT_COND])),
                  assertion_text(c, s->kid[ASSERT_MESSAGE]));
      break;
    case K_RETURN:
      if (map_get(&w->names, NONE)) line(w, "*result = %s;", c_expr(w, s->kid[RETURN_VALUE]));
      line(w, "goto done;");
      k->returns = true;
      break;
    default:
      fail(c, "%s is not a statement", show(c, s));
  }
}

void write_statements(KernelWriter *k, Ref body) {
  const int slots = k->slots;
  if (k->w.launch)
    write_on_device(k, body);
  else
    EACH (s, body) write_statement(k, s);
  k->slots = slots;
}

Ref implicit_symbols(Ctx *c, Ref kernel) {
  Refs symbols = {0};
  EACH (sym, definable_symbols(c, kernel->kid[KERNEL_PARAMS]))
    if (list_find(kernel->kid[KERNEL_PARAMS], sym) < 0) PUSH(c, &symbols, sym);
  return list_of(c, &symbols);
}

static const char *write_kernel(Emitter *e, Ref kernel, const char *symbol) {
  Ctx *c = e->c;
  Text code = {0}, head = {0};
  KernelWriter k = {.w = {c, e, .indent = 1, .on_failure = "return 1"},
                    .symbol = symbol,
                    .helpers = &code,
                    .device = device_number(e, attr(kernel, DEVICE)),
                    .n_helpers = &(int){0}};
  Ref params = kernel->kid[KERNEL_PARAMS];
  put(c, &head, "RT_API int %s(rt_thread *t", symbol);
  EACH (param, list_join(c, params, implicit_symbols(c, kernel))) {
    const char *type = declared_type(&k.w, param);
    put(c, &head, ", RT_UNUSED %s%s", type, name_variable(&k.w, param));
    if (param->kind == K_BUFFER)
      EACH (sym, definable_symbols(c, param)) assume_bounds(c, &k.w.facts, sym, i64(c, 0), NULL);
  }
  if (kernel->dtype)
    put(c, &head, ", %s *%s", value_type(e, kernel->dtype),
        (const char *)map_put(c, &k.w.names, NONE, "result"));
  put(c, &head, ")");
  put(c, &e->prototypes, "%s;\n", text_of(&head));
  Ref body = with_empty_reductions(c, kernel->kid[KERNEL_BODY]);
  write_nested(&k, "", k.device < 0 ? serialize_threads(c, body) : body);
  // Kernels that share a callee must not each inline it.
  finish_function(&k, &code, format(c, "__attribute__((noinline)) %s", text_of(&head)));
  return text_of(&code);
}

int kernel_number(Emitter *e, Ref name) {
  Ctx *c = e->c;
  if (map_int(&e->kernel_numbers, name)) return (int)map_int(&e->kernel_numbers, name) - 1;
  const int number = e->program.kernels.n;
  const Pos pos = c->pos;
  Ref kernel = mod_get(e->mod, name);
  const Emitted entry = {.name = name_of(name),
                         .symbol = format(c, "k%d_%.48s", number, c_identifier(c, name_of(name))),
                         .source = pos ? portable_pos(c, pos) : ""};
  PUSH(c, &e->program.kernels, entry);
  map_put_int(c, &e->kernel_numbers, name, number + 1);
  const char *code = write_kernel(e, kernel, entry.symbol);
  e->program.kernels.at[number].code = code;
  c->pos = pos;
  return number;
}
