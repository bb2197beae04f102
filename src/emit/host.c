// Relax functions as C functions.
//
// A value lives in a slot of the frame, which owns it until its last use, or is an expression that
// borrows from one. A tensor in the workspace or among the weights is just an address, and becomes
// an rx_value only when something needs one. Symbols are C variables.
#include "emit/writer.h"

typedef struct {
  const char *box;     // an lvalue of type rx_value, or NULL
  const char *data;    // if there is no box: the tensor's address
  const char *parent;  // ... and a pointer to the value that keeps it alive, or "0"
  Ref atom;            // if there is neither: what the variable stands for
  Ref type;            // what is known for sure
  int slot;            // from 1, if the variable owns it
} Home;

typedef struct {
  Writer w;
  Ref name, func;
  Map homes;
  VEC(int) free_slots, temporaries;
  Refs symbols;  // in order of definition
  int n_slots;
  bool loops;
} Host;

static void write_seq(Host *h, Ref seq, const char *target, bool last);

#define TRY(h, fmt, ...) line(&(h)->w, "if (" fmt ") goto fail;", __VA_ARGS__)

static int take_slot(Host *h) {
  return h->free_slots.n ? h->free_slots.at[--h->free_slots.n] : ++h->n_slots;
}
static const char *slot_name(Host *h, int slot) { return format(h->w.c, "v[%d]", slot - 1); }

static void release_slot(Host *h, int slot) {
  line(&h->w, "rx_release(&%s);", slot_name(h, slot));
  PUSH(h->w.c, &h->free_slots, slot);
}

static const char *temporary_slot(Host *h) {
  PUSH(h->w.c, &h->temporaries, take_slot(h));
  return slot_name(h, h->temporaries.at[h->temporaries.n - 1]);
}

static void release_temporaries(Host *h) {
  while (h->temporaries.n) release_slot(h, h->temporaries.at[--h->temporaries.n]);
}

static const char *c_dtype(Ctx *c, DType t) {
  return format(c, "(rx_dtype){%d, %d, %d}", dtype_code(t), dtype_bits(t), dtype_lanes(t));
}

// "rank, dimensions"
static const char *c_shape(Host *h, Ref dims) {
  Text text = {0};
  EACH (dim, dims) put(h->w.c, &text, "%s, ", c_expr(&h->w, dim));
  return format(h->w.c, "%d, (const int64_t[]){%s0}", dims->n, text_of(&text));
}

static Home weight_home(Host *h, Ref weight, Ref type) {
  const char *data =
      format(h->w.c, "(weights + %lld)", (long long)weight_offset(h->w.emitter, weight));
  return (Home){.data = data, .parent = "0", .type = type};
}

static Home home_of(Host *h, Ref e) {
  Ctx *c = h->w.c;
  if (e->kind == K_CONST) return weight_home(h, e, type_of(c, e));
  if (e->kind != K_VAR) return (Home){.atom = e, .type = infer(h->w.emitter->mod, e)};
  Home home = *(const Home *)map_get(&h->homes, e);
  home.slot = 0;
  return home;
}

static const char *box(Host *h, Home home);

// "count, values"
static const char *c_values(Host *h, Ref items) {
  Text text = {0};
  EACH (item, items) put(h->w.c, &text, "%s, ", box(h, home_of(h, item)));
  return format(h->w.c, "%d, (const rx_value[]){%s{0}}", items->n, text_of(&text));
}

static const char *literal_box(Ctx *c, const char *kind, const char *field, const char *value) {
  return format(c, "(rx_value){.kind = RX_VALUE_%s, .as.%s = %s}", kind, field, value);
}

static const char *box_global(Host *h, Ref name) {
  Ctx *c = h->w.c;
  Ref function = mod_get(h->w.emitter->mod, name);
  if (function->kind == K_EXTERN) return box(h, home_of(h, function));
  if (function->kind != K_FUNC)
    fail(c, "kernel '%s' can be called, but is not a value", name_of(name));
  return literal_box(c, "CLOSURE", "closure.code",
                     format(c, "&%s_code", function_symbol(h->w.emitter, name)));
}

// An rx_value that lasts until the temporaries are released.
static const char *box(Host *h, Home home) {
  Ctx *c = h->w.c;
  Ref e = home.atom;
  if (home.box) return home.box;
  if (e && e->kind == K_CALL) {  // of a RUN_ONCE function
    Text text = {0};
    EACH (field, home.type)
      put(c, &text, "%s, ", box(h, weight_home(h, item(c, e, field_at), field)));
    const char *slot = temporary_slot(h);
    TRY(h, "rt_new_tuple(t, %d, (const rx_value[]){%s{0}}, &%s)", home.type->n, text_of(&text),
        slot);
    return slot;
  }
  if (!e || e->kind == K_TUPLE || e->kind == K_LIST || e->kind == K_SHAPE) {
    const char *make = !e ? format(c, "view(t, %s, %s, %s, %s", home.parent, home.data,
                                   c_dtype(c, home.type->dtype), c_shape(h, dims_of(home.type)))
                       : e->kind == K_SHAPE ? format(c, "shape(t, %s", c_shape(h, dims_of(e)))
                                            : format(c, "tuple(t, %s", c_values(h, e));
    const char *slot = temporary_slot(h);
    TRY(h, "rt_new_%s, &%s)", make, slot);
    return slot;
  }
  if (e->kind == K_GLOBAL) return box_global(h, e);
  if (e->kind == K_DTYPE) return literal_box(c, "DTYPE", "dtype", c_dtype(c, e->dtype));
  if (e->kind == K_STR || e->kind == K_EXTERN)
    return literal_box(c, "STRING", "string",
                       c_string(c, e->kind == K_STR ? str_of(e) : name_of(e)));
  if (!has_trait(e, SCALAR)) return "(rx_value){0}";
  if (is_float(e->dtype)) return literal_box(c, "FLOAT", "real", c_expr(&h->w, e));
  return literal_box(c, "INT", "integer", format(c, "(int64_t)%s", c_expr(&h->w, e)));
}

static const char *data_of(Host *h, Home home) {
  return home.data ? home.data : format(h->w.c, "%s.as.tensor.data", box(h, home));
}

// ---- Checking values against types, which also defines their symbols. ----

static bool is_defined(Host *h, Ref sym) { return map_get(&h->w.names, sym) != NULL; }

static void define_symbol(Host *h, Ref sym, const char *value) {
  const char *type = value_type(h->w.emitter, sym->dtype);
  line(&h->w, "RT_UNUSED const %s %s = (%s)%s;", type, name_variable(&h->w, sym), type, value);
  PUSH(h->w.c, &h->symbols, sym);
}

// A dimension may name a symbol that a later value defines, so those that are not yet decidable
// wait for a second round.
typedef struct {
  const char *found, *what;
  int axis;
  Ref expected;
} DimCheck;
typedef VEC(DimCheck) DimChecks;

static void check_dims(Host *h, const DimChecks *checks) {
  Ctx *c = h->w.c;
  for (int i = 0; i < checks->n; i++) {
    const DimCheck *d = &checks->at[i];
    const char *expected = c_expr(&h->w, d->expected);
    TRY(h, "%s != %s && rt_wrong_dim(t, %s, %d, %s, %s, %s)", d->found, expected,
        c_string(c, d->what), d->axis, d->found, expected, c_string(c, show(c, d->expected)));
  }
}

static const char *value_kind(Ref type) {
  static const char *const kinds[N_KINDS] = {
      [K_TENSOR_TYPE] = "TENSOR", [K_SHAPE_TYPE] = "SHAPE", [K_TUPLE_TYPE] = "TUPLE"};
  return type->kind != K_PRIM_TYPE ? kinds[type->kind] : is_float(type->dtype) ? "FLOAT" : "INT";
}

static void match_box(Host *h, const char *value, Ref type, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  if (!value_kind(type)) return;
  TRY(h, "rt_expect(t, &%s, RX_VALUE_%s, %s, %d, %s)", value, value_kind(type),
      c_dtype(c, is_tensor(type) ? type->dtype : VOID),
      type->kind == K_TUPLE_TYPE ? type->n : rank_of(type), c_string(c, what));
  if (type->kind == K_TUPLE_TYPE) {
    EACH (field, type)
      match_box(h, format(c, "%s.as.tuple.fields[%d]", value, field_at), field,
                format(c, "field %d of %s", field_at, what), checks);
  }
  EACH (dim, dims_of(type) ? dims_of(type) : NONE) {
    const char *found = format(
        c, is_tensor(type) ? "%s.as.tensor.shape[%d]" : "%s.as.shape.dims[%d]", value, dim_at);
    Ref sym = dim->kind == K_CAST ? dim->kid[0] : dim;
    if (sym->kind == K_SYM && !is_defined(h, sym)) {
      define_symbol(h, sym, found);
      if (sym == dim) continue;
    }
    PUSH(c, checks, ((DimCheck){found, what, dim_at, dim}));
  }
}

static Home match(Host *h, Home home, Ref type, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  if (fits(c, home.type, type) == YES) return home;
  match_box(h, box(h, home), type, what, checks);
  if (home.box) home.type = type;
  return home;
}

// Gives `var` its value, checking what its type claims beyond what is known.
static void bind_variable(Host *h, Ref var, Home home, const char *what, DimChecks *checks) {
  Ctx *c = h->w.c;
  home = match(h, home, type_of(c, var), what, checks);
  if (var->kind == K_SYM && home.atom) define_symbol(h, var, c_expr(&h->w, home.atom));
  if (var->kind == K_SYM && !home.atom) {
    const char *b = home.box;
    define_symbol(
        h, var,
        is_float(var->dtype)
            ? format(c, "(%s.kind == RX_VALUE_INT ? (double)%s.as.integer : %s.as.real)", b, b, b)
        : is_bool(var->dtype) ? format(c, "(%s.as.integer != 0)", b)
                              : format(c, "%s.as.integer", b));
  }
  map_put(c, &h->homes, var, memcpy(NEW(c, Home, 1), &home, sizeof home));
}

// ---- Calls. ----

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
      match(h, home_of(h, args->kid[param_at]),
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
  line(&h->w, "start = rt_watch(t);");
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
  const char *values = c_values(h, call->kid[CALL_ARGS]);
  const Home home = new_slot(h, any_type(c));
  TRY(h, "%s(t, %s, &%s)", op->builtin, strchr(values, ' ') + 1, home.box);
  return home;
}

// The field of the function's result that `var` is: -1 for the whole, -2 for none.
static int result_field(Host *h, Ref var) {
  Ref result = result_of(h->func), bindings = bindings_of(h->func);
  if (bindings->n && last_of(bindings)->kid[BIND_VAR] == result &&
      last_of(bindings)->kid[BIND_VALUE]->kind == K_TUPLE)
    result = last_of(bindings)->kid[BIND_VALUE];
  if (result->kind != K_TUPLE) return result == var ? -1 : -2;
  return list_find(result, var) >= 0 ? list_find(result, var) : -2;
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
  const bool allocates = is_call(call, "builtin.alloc_tensor");
  if (is_call(call, "relaxc.on_device")) device_number(h->w.emitter, operand(call, 1));
  if (allocates && dims_of(type) &&
      device_number(h->w.emitter, call_arg(c, call, "storage_scope")) < 0) {
    const int field = result_field(h, var);
    const Home home = new_slot(h, type);
    TRY(h, "rt_new_result(t, %s, %d, %s, %s, &%s)", field < -1 ? "0" : "destination", field,
        c_dtype(c, type->dtype), c_shape(h, dims_of(type)), home.box);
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
  const char *whole = box(h, from);
  if (from.type->kind != K_TUPLE_TYPE)
    TRY(h,
        "(%s.kind != RX_VALUE_TUPLE || %s.as.tuple.count <= %d) && rt_fail(t, \"this has no field "
        "%d\")",
        whole, whole, (int)e->i, (int)e->i);
  return (Home){.box = format(c, "%s.as.tuple.fields[%d]", whole, (int)e->i), .type = type};
}

static Home write_branch(Host *h, Ref e, bool last) {
  Ctx *c = h->w.c;
  const char *cond = box(h, home_of(h, e->kid[BRANCH_COND]));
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
  Ref var = binding->kid[BIND_VAR], value = binding->kid[BIND_VALUE];
  const char *what = format(c, "'%s'", name_of(var));
  DimChecks checks = {0};
  Home home;
  if (value->kind == K_FUNC)
    fail(c, "a local function must be lifted by LambdaLift before it is compiled");
  if (value->kind == K_MATCH_CAST)
    home = match(h, home_of(h, value->kid[MATCH_VALUE]), value->kid[MATCH_TYPE],
                 format(c, "'%s'", show(c, value->kid[MATCH_VALUE])), &checks);
  else if (value->kind == K_BRANCH)
    home = write_branch(h, value, last);
  else
    home = value->kind == K_CALL   ? write_call(h, var, value)
           : value->kind == K_ITEM ? write_item(h, value)
                                   : home_of(h, value);
  bind_variable(h, var, home, what, &checks);
  check_dims(h, &checks);
}

// For each position in a SEQ, the variables whose last use it is. Its result is the last position.
static Refs *last_uses(Ctx *c, Ref seq) {
  Ref bindings = seq->kid[SEQ_BINDINGS];
  Refs *dying = NEW(c, Refs, bindings->n + 1);
  Map until = {0};
  EACH (var, used_vars(c, seq->kid[SEQ_RESULT])) map_put_int(c, &until, var, bindings->n);
  for (int i = bindings->n - 1; i >= 0; i--) {
    Ref var = bindings->kid[i]->kid[BIND_VAR], value = bindings->kid[i]->kid[BIND_VALUE];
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
        value = binding ? binding->kid[BIND_VALUE] : NONE;
    const bool tail = last && i == bindings->n - 1 && binding && binding->kid[BIND_VAR] == result;
    if (binding && binding->pos && (binding->pos != c->pos || !i)) {
      c->pos = binding->pos;
      line(&h->w, "place = %s;", c_string(c, describe_pos(c, c->pos)));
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
        match(h, home, h->func->kid[FUNC_RESULT], "the result", &checks);
      check_dims(h, &checks);
      line(&h->w, "rt_share(&%s, &%s);", box(h, home), target);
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
  for (int scalars = 1; scalars >= 0; scalars--)
    EACH (param, h.func->kid[FUNC_PARAMS])
      if ((param->kind == K_SYM) == scalars)
        bind_variable(&h, param,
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
