// Relax functions as C functions: calls, branches and bindings.
#include "emit/host.h"

#include "base/file.h"

static void write_seq(Host *h, Ref seq, const char *target, bool last);

static Home new_slot(Host *h, Ref type) {
  const int slot = take_slot(h);
  return (Home){.box = slot_name(h, slot), .type = type, .slot = slot};
}

// Matches the operands to the kernel's parameters, and gives `of_kernel` in this function's
// symbols.
static Ref match_kernel(Host *h, Ref name, Ref args, Ref of_kernel) {
  Ctx *c = h->w.c;
  Ref params = mod_get(h->w.emitter->mod, name)->kid[KERNEL_PARAMS];
  Refs known = {0};
  Map solved = {0};
  EACH (given, args) PUSH(c, &known, has_trait(given, SCALAR) ? given : home_of(h, given).type);
  solve_symbols(c, params, list_of(c, &known), &solved);
  EACH (param, params) {
    if (param->kind != K_BUFFER) continue;
    Ref shape = dims_of(param), offset = param->kid[BUFFER_OFFSET];  // operands have no gaps
    if (offset->kind == K_SYM) map_put(c, &solved, offset, int_of(c, offset->dtype, 0));
    EACH (sym, definable_symbols(c, shape))
      if (!map_get(&solved, sym)) map_put(c, &solved, sym, fresh_copy(c, sym));
    EACH (stride, param->kid[BUFFER_STRIDES]) {
      Map so_far = map_copy(c, &solved);
      Ref dense = substitute(c, product(c, list_slice(c, shape, stride_at + 1, shape->n)), &so_far);
      if (stride->kind == K_SYM)
        map_put(c, &solved, stride, cast(c, stride->dtype, dense));
      else if (dims_equal(c, substitute(c, stride, &so_far), dense) != YES)
        fail(c, "buffer '%s' of kernel '%s' has gaps, which no tensor has", name_of(param),
             name_of(name));
    }
  }
  DimChecks checks = {0};
  EACH (param, params)
    if (param->kind == K_BUFFER)
      match_home(h, home_of(h, args->kid[param_at]),
                 simplify_dim(c, substitute(c, type_of(c, param), &solved)),
                 format(c, "operand %d of kernel '%s'", param_at, name_of(name)), &checks);
  check_dims(h, &checks);
  return substitute(c, of_kernel, &solved);
}

static Home write_kernel_call(Host *h, Ref name, Ref args) {
  Ctx *c = h->w.c;
  Emitter *e = h->w.emitter;
  Ref kernel = mod_get(e->mod, name), flops = i64(c, 0);
  EACH (s, kernel->kid[KERNEL_BODY])
    if (s->kind == K_ATTR && s->kid[ATTR_KEY] == str(c, FLOPS)) flops = s->kid[ATTR_VALUE];
  Ref extras = match_kernel(h, name, args, list_insert(c, implicit_symbols(c, kernel), 0, flops));
  Text text = {0};
  EACH (given, args) {
    Ref param = kernel->kid[KERNEL_PARAMS]->kid[given_at];
    if (param->kind == K_BUFFER || (param->dtype == HANDLE && is_tensor(given)))
      put(c, &text, ", (void *)%s", data_of(h, home_of(h, given)));
    else
      put(c, &text, ", %s", c_expr(&h->w, cast(c, param->dtype, given)));
  }
  for (int i = 1; i < extras->n; i++) put(c, &text, ", %s", c_expr(&h->w, extras->kid[i]));
  Ref result = kernel->dtype ? new_sym(c, "result", kernel->dtype) : tuple(c, 0, NULL);
  if (kernel->dtype) {
    const char *variable = name_variable(&h->w, result);
    line(&h->w, "%s %s = {0};", value_type(e, kernel->dtype), variable);
    put(c, &text, ", &%s", variable);
  }
  const int number = kernel_number(e, name);
  line(&h->w, "if ((start = rt_watch(t)) < 0) goto fail;");
  TRY(h, "%s(t%s)", e->program.kernels.at[number].symbol, text_of(&text));
  line(&h->w, "if (start) rt_report(t, %d, start, %s);", number, c_expr(&h->w, extras->kid[0]));
  return home_of(h, result);
}

// A call to itself at the very end restarts the function, so loops take no stack.
static void write_restart(Host *h, Ref args) {
  const char *values = c_values(h, args);
  line(&h->w, "rx_value next = {0};");
  TRY(h, "rt_new_tuple(t, %s, &next)", values);
  line(&h->w, "rt_release_all(v, sizeof v / sizeof *v);");
  line(&h->w, "rx_release(&own);");
  line(&h->w, "own = next;");
  line(&h->w, "args = own.as.tuple.fields;");
  line(&h->w, "goto again;");
  h->loops = true;
}

static Home write_builtin(Host *h, Ref call) {
  Ctx *c = h->w.c;
  const Op *op = op_of(call);
  if (!op->builtin || !*op->builtin) {
    Builder b = begin_function(h->w.emitter->mod, NULL);
    emit_definition(&b, call);  // says what stood in the way
    fail(c, "R.%s has not been lowered", op->name);
  }
  h->w.emitter->program.has_workers |= starts_with(op->name, "relaxc.workers.");
  const char *values = c_values(h, call->kid[CALL_ARGS]);
  const Home home = new_slot(h, any_type(c));
  TRY(h, "%s(t, %s, &%s)", op->builtin, strchr(values, ' ') + 1, home.box);
  return home;
}

// Gives the number of the next leaf, after those of a value of this type.
static int skip_leaves(Ref type, int leaf) {
  if (type->kind == K_ANY_TYPE) return MAX_FIELDS;  // it may be a tuple, so the count is lost
  if (type->kind != K_TUPLE_TYPE) return leaf + 1;
  EACH (field, type) leaf = skip_leaves(field, leaf);
  return leaf;
}

// Numbers the variables that are leaves of `e`, from 1.
static int number_leaves(Host *h, const Map *values, Ref e, int leaf) {
  Ref value = map_get(values, e);
  if (value) return number_leaves(h, values, value, leaf);
  if (e->kind == K_TUPLE) {
    EACH (field, e) leaf = number_leaves(h, values, field, leaf);
    return leaf;
  }
  if (e->kind == K_VAR && !map_int(&h->leaves, e)) map_put_int(h->w.c, &h->leaves, e, leaf + 1);
  return e->kind == K_VAR ? skip_leaves(e->kid[VAR_TYPE], leaf) : leaf + 1;
}

static void find_leaves(Host *h) {
  Map values = {0};
  EACH (binding, bindings_of(h->func)) {
    Ref value = bound_value(binding);
    if (value->kind == K_MATCH_CAST) value = value->kid[MATCH_VALUE];
    if (value->kind == K_TUPLE || value->kind == K_VAR)
      map_put(h->w.c, &values, bound_var(binding), value);
  }
  number_leaves(h, &values, result_of(h->func), 0);
}

// Whether a binding's variable borrows from what its value mentions.
static bool borrows(Ref value) {
  return is_atom(value) || value->kind == K_ITEM || value->kind == K_MATCH_CAST ||
         is_call(value, "relaxc.view") || is_call(value, "memory.alloc_tensor");
}

static Home write_view(Host *h, Ref call, Ref type) {
  Ctx *c = h->w.c;
  const Home from = home_of(h, operand(call, 0));
  Ref offset = is_call(call, "relaxc.view") ? NULL : operand(call, 1);
  if (!dims_of(type) || !is_tensor(from.type) || !dims_of(from.type)) return write_builtin(h, call);
  Ref room = byte_size(c, from.type), size = byte_size(c, type);
  Ref fine = offset ? EXPR(c, "0 <= $0 and $0 + $1 <= $2", offset, size, room)
                    : arith(c, K_EQ, size, room);
  EACH (dim, dims_of(type)) fine = EXPR(c, "$0 and $1 >= 0", fine, dim);
  if (dims_hold(c, fine) != YES)
    TRY(h, "!%s && rt_fail(t, \"%%s\", %s)", c_expr(&h->w, simplify_dim(c, fine)),
        c_string(c, format(c, "%s does not fit the memory of %s", show(c, type),
                           show(c, operand(call, 0)))));
  const char *data = data_of(h, from);
  if (offset) data = format(c, "((char *)%s + %s)", data, c_expr(&h->w, offset));
  return (Home){
      .data = data, .parent = from.box ? format(c, "&%s", from.box) : from.parent, .type = type};
}

static Home write_call(Host *h, Ref var, Ref call) {
  Ctx *c = h->w.c;
  Mod *m = h->w.emitter->mod;
  Ref callee = call->kid[CALL_CALLEE], args = call->kid[CALL_ARGS], type = infer(m, call);
  if (borrows(call)) return write_view(h, call, type);
  const bool replaces = is_call(call, "relaxc.alloc_over");
  const bool allocates = replaces || is_call(call, "builtin.alloc_tensor");
  if (is_call(call, "relaxc.on_device")) device_number(h->w.emitter, operand(call, 1));
  if (allocates && dims_of(type) &&
      device_number(h->w.emitter, call_arg(c, call, "storage_scope")) < 0) {
    const int leaf = (int)map_int(&h->leaves, var) - 1;
    const char *input = replaces ? data_of(h, home_of(h, call_arg(c, call, "input"))) : "0";
    const Home home = new_slot(h, type);
    TRY(h, "rt_new_result_over(t, %s, %s, %d, %s, %s, &%s)", input, leaf < 0 ? "0" : "destination",
        leaf, c_dtype(c, type->dtype), c_shape(h, dims_of(type)), home.box);
    return home;
  }
  if (allocates || is_call(call, "memory.alloc_storage") || is_call(call, "relaxc.on_device")) {
    Home home = write_builtin(h, call);
    home.type = is_call(call, "relaxc.on_device") ? home_of(h, operand(call, 0)).type : type;
    return home;
  }
  if (op_of(call)) return write_builtin(h, call);
  Ref function = callee->kind == K_GLOBAL ? mod_get(m, callee) : callee;
  if (function->kind == K_KERNEL) return write_kernel_call(h, callee, args);
  if (has_flag(function, RUN_ONCE)) return (Home){.atom = call, .type = type};
  if (function->kind == K_EXTERN)
    return write_builtin(h, CALL_OP(c, "call_packed", function, KW(c, "args", args)));
  if (function->kind != K_FUNC) return write_builtin(h, CALL_OP(c, "invoke_closure", callee, args));
  const char *values = c_values(h, args);
  const Home home = new_slot(h, type);
  TRY(h, "%s(t, %s, 0, &%s)", function_symbol(h->w.emitter, callee), strchr(values, ' ') + 1,
      home.box);
  return home;
}

static Home write_item(Host *h, Ref e) {
  Ctx *c = h->w.c;
  const Home from = home_of(h, e->kid[ITEM_TUPLE]);
  Ref type = from.type->kind == K_TUPLE_TYPE ? from.type->kid[e->i] : any_type(c);
  if (from.atom && from.atom->kind == K_TUPLE) return home_of(h, from.atom->kid[e->i]);
  if (from.atom && from.atom->kind == K_CALL)
    return weight_home(h, item(c, from.atom, (int)e->i), type);
  const char *whole = box_of(h, from);
  if (from.type->kind != K_TUPLE_TYPE)
    TRY(h,
        "(%s.kind != RX_VALUE_TUPLE || %s.as.tuple.count <= %d) && rt_fail(t, \"this has no field "
        "%d\")",
        whole, whole, (int)e->i, (int)e->i);
  return (Home){.box = format(c, "%s.as.tuple.fields[%d]", whole, (int)e->i), .type = type};
}

static Home write_branch(Host *h, Ref e, bool last) {
  Ctx *c = h->w.c;
  const char *cond = box_of(h, home_of(h, e->kid[BRANCH_COND]));
  TRY(h, "rt_truth(t, &%s, &truth)", cond);
  release_temporaries(h);
  Map defined = {0};
  for (int i = 0; i < h->symbols.n; i++) map_put(c, &defined, h->symbols.at[i], e);
  const Home home = new_slot(h, branch_type(h->w.emitter->mod, e, &defined));
  line(&h->w, "if (truth) {");
  write_seq(h, e->kid[BRANCH_THEN], home.box, last);
  line(&h->w, "} else {");
  write_seq(h, e->kid[BRANCH_ELSE], home.box, last);
  line(&h->w, "}");
  return home;
}

static void write_binding(Host *h, Ref binding, bool last) {
  Ctx *c = h->w.c;
  Ref var = bound_var(binding), value = bound_value(binding);
  const char *what = format(c, "'%s'", name_of(var));
  DimChecks checks = {0};
  Home home;
  if (value->kind == K_FUNC)
    fail(c, "a local function must be lifted by LambdaLift before it is compiled");
  if (value->kind == K_MATCH_CAST)
    home = match_home(h, home_of(h, value->kid[MATCH_VALUE]), value->kid[MATCH_TYPE],
                      format(c, "'%s'", show(c, value->kid[MATCH_VALUE])), &checks);
  else if (value->kind == K_BRANCH)
    home = write_branch(h, value, last);
  else
    home = value->kind == K_CALL   ? write_call(h, var, value)
           : value->kind == K_ITEM ? write_item(h, value)
                                   : home_of(h, value);
  settle_variable(h, var, home, what, &checks);
  check_dims(h, &checks);
}

// For each position in a SEQ, the variables whose last use it is. Its result is the last position.
static Refs *last_uses(Ctx *c, Ref seq) {
  Ref bindings = seq->kid[SEQ_BINDINGS];
  Refs *dying = NEW(c, Refs, bindings->n + 1);
  Map until = {0};
  EACH (var, used_vars(c, seq->kid[SEQ_RESULT])) map_put_int(c, &until, var, bindings->n);
  for (int i = bindings->n - 1; i >= 0; i--) {
    Ref var = bound_var(bindings->kid[i]), value = bound_value(bindings->kid[i]);
    const int64_t end = MAX(map_int(&until, var), i), needed = borrows(value) ? end : i;
    PUSH(c, &dying[end], var);
    EACH (used, used_vars(c, value))
      map_put_int(c, &until, used, MAX(map_int(&until, used), needed));
  }
  return dying;
}

// `last` says that nothing follows in the function.
static void write_seq(Host *h, Ref seq, const char *target, bool last) {
  Ctx *c = h->w.c;
  Ref bindings = seq->kid[SEQ_BINDINGS], result = seq->kid[SEQ_RESULT];
  const Refs *dying = last_uses(c, seq);
  const int n_symbols = h->symbols.n;
  for (int i = 0; i <= bindings->n; i++) {
    Ref binding = i < bindings->n ? bindings->kid[i] : NULL,
        value = binding ? bound_value(binding) : NONE;
    const bool tail = last && i == bindings->n - 1 && binding && bound_var(binding) == result;
    if (binding && binding->pos && (binding->pos != c->pos || !i)) {
      c->pos = binding->pos;
      line(&h->w, "place = %s;", c_string(c, portable_pos(c, c->pos)));
    }
    if (tail && value->kind == K_CALL && value->kid[CALL_CALLEE] == NODE(c, K_GLOBAL, 0, h->name)) {
      write_restart(h, value->kid[CALL_ARGS]);
      release_temporaries(h);
      break;
    }
    if (binding) {
      write_binding(h, binding, tail);
    } else {
      const Home home = home_of(h, result);
      DimChecks checks = {0};
      if (seq == h->func->kid[FUNC_BODY])
        match_home(h, home, h->func->kid[FUNC_RESULT], "the result", &checks);
      check_dims(h, &checks);
      line(&h->w, "rt_share(&%s, &%s);", box_of(h, home), target);
    }
    release_temporaries(h);
    for (int j = 0; j < dying[i].n; j++) {
      const Home *home = map_get(&h->homes, dying[i].at[j]);
      if (home->slot) release_slot(h, home->slot);
    }
  }
  while (h->symbols.n > n_symbols) map_put(c, &h->w.names, h->symbols.at[--h->symbols.n], NULL);
}

void write_function(Emitter *e, Text *out, Ref name) {
  Ctx *c = e->c;
  Host h = {.w = {c, e, .indent = 2, .on_failure = "goto fail"},
            .name = name,
            .func = mod_get(e->mod, name)};
  DimChecks checks = {0};
  c->pos = 0;
  find_leaves(&h);
  for (int scalars = 1; scalars >= 0; scalars--)
    EACH (param, h.func->kid[FUNC_PARAMS])
      if ((param->kind == K_SYM) == scalars)
        settle_variable(&h, param,
                        (Home){.box = format(c, "args[%d]", param_at), .type = any_type(c)},
                        format(c, "argument '%s' of %s", name_of(param), str_of(name)), &checks);
  check_dims(&h, &checks);
  write_seq(&h, h.func->kid[FUNC_BODY], "*out", true);
  put(c, out,
      "static int %s(rt_thread *t, RT_UNUSED const rx_value *args, RT_UNUSED const rx_value "
      "*destination, rx_value *out) {\n"
      "  rx_value v[%d] = {{0}}, own = {0};\n"
      "  RT_UNUSED const char *const weights = rt_weights(t), *place = 0;\n"
      "  RT_UNUSED int64_t start = 0;\n"
      "  RT_UNUSED bool truth = false;\n"
      "  const int64_t frame = sizeof v + %d * sizeof *v;\n"
      "  if (rt_enter(t, frame)) return 1;\n"
      "%s  {\n%s  }\n"
      "  rx_release(&own);\n  rt_leave(t, frame);\n  return 0;\n"
      "fail: RT_UNUSED;\n"
      "  rt_release_all(v, sizeof v / sizeof *v);\n  rx_release(&own);\n  rt_leave(t, frame);\n"
      "  return place ? rt_locate(t, place) : 1;\n}\n",
      function_symbol(e, name), MAX(h.n_slots, 1), h.w.serial + 8, h.loops ? "again:\n" : "",
      text_of(&h.w.out));
}
