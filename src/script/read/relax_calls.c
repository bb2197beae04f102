// Relax's types, values and devices, as scripts write them.
#include <stdlib.h>

#include "script/read/reader.h"

Function *current_function(Reader *r) {
  if (!r->fn || r->fn->is_kernel || !r->fn->body)
    fail(r->c, "this belongs in the body of a @R.function");
  return r->fn;
}

// ---- Devices. ----

static Ref target_option(Ctx *c, const char *key, const char *text) {
  char *end = NULL;
  const long long whole = strtoll(text, &end, 10);
  if (*text && !*end) return i64(c, whole);
  if (!word_in("keys mattr libs", key)) return str(c, text);
  Refs items = {0};
  for (; *text; text += *text == ',') {
    const size_t size = strcspn(text, ",");
    PUSH(c, &items, str_sized(c, text, size));
    text += size;
  }
  return list_of(c, &items);
}

// From a dict, or from the old "cuda -arch=sm_80".
static Ref to_target(Reader *r, Val v) {
  Ctx *c = r->c;
  if (v->kind == V_DICT) return to_attribute(r, v);
  const char *text = to_text(r, v);
  text += strspn(text, " ");
  if (*text == '{') return merge_attributes(r, empty_dict(c), eval_text(r, text, false));
  Refs pairs = {0};
  for (; *text; text += strspn(text, " ")) {
    const char *word = format(c, "%.*s", (int)strcspn(text, " "), text);
    text += strlen(word);
    word += strspn(word, "-");
    const char *key = pairs.n ? format(c, "%.*s", (int)strcspn(word, "="), word) : "kind";
    const char *value = pairs.n ? strchr(word, '=') : NULL;
    const Ref setting = !pairs.n ? str(c, word)
                        : value  ? target_option(c, key, value + 1)
                                 : boolean(c, true);
    PUSH(c, &pairs, str(c, key));
    PUSH(c, &pairs, setting);
  }
  return dict_of(c, &pairs);
}

static BUILTIN(target) {
  const Ref options = to_target(r, a[0]);
  return from_attribute(r, a[1] ? dict_set(r->c, options, "host", to_target(r, a[1])) : options);
}

static BUILTIN(vdevice) {
  Ctx *c = r->c;
  return node_value(
      r, NODE(c, K_VDEVICE, a[1] ? to_int(r, a[1]) : 0, a[0] ? to_target(r, a[0]) : empty_dict(c),
              str(c, a[2] ? to_text(r, a[2]) : "global")));
}

static Ref find_vdevice(Reader *r, const char *kind, int64_t position) {
  int64_t seen = 0;
  EACH (declared, vdevices_of(r->c, r->mod->infos))
    if (declared->kind == K_VDEVICE &&
        (same(kind, "vdevice") || same(kind, vdevice_kind(declared))) && seen++ == position)
      return declared;
  fail(r->c,
       "the vdevice '%s:%lld' is not declared: I.module_global_infos({\"vdevice\": [...]}) lists "
       "%lld of that kind",
       kind, (long long)position, (long long)seen);
}

Ref to_vdevice(Reader *r, Val v) {
  if (is_node(v, K_VDEVICE)) return v->node;
  const char *text = to_text(r, v), *colon = text + strcspn(text, ":");
  char *end = NULL;
  const int64_t position = strtoll(colon + (*colon == ':'), &end, 10);
  if (*end && *end != ':') fail(r->c, "'%s' is not a vdevice; write one as \"cuda:0\"", text);
  return find_vdevice(r, format(r->c, "%.*s", (int)(colon - text), text), position);
}

static BUILTIN(lookup_vdevice) {
  return node_value(r, find_vdevice(r, to_text(r, a[0]), a[1] ? to_int(r, a[1]) : 0));
}

// DLPack's numbers.
#define DEVICES(X) \
  X(cpu, 1)        \
  X(cuda, 2)       \
  X(gpu, 2)        \
  X(opencl, 4)     \
  X(vulkan, 7) X(metal, 8) X(vpi, 9) X(rocm, 10) X(ext_dev, 12) X(webgpu, 15) X(hexagon, 16)

static Val device_of_type(Reader *r, const Val *a, int type) {
  Ctx *c = r->c;
  Val index = a[0] ? a[0] : a[1];
  const Ref device = dict_set(c, empty_dict(c), "device_type", i64(c, type));
  return from_attribute(r, dict_set(c, device, "index", i64(c, index ? to_int(r, index) : 0)));
}

static BUILTIN(device) {
  Val type = a[0] ? a[0] : a[2], index = a[1] ? a[1] : a[3];
  if (!type) fail(r->c, "a device needs its type");
  if (!is_node(type, K_STR)) return device_of_type(r, (Val[]){index, NULL}, (int)to_int(r, type));
  const char *text = to_text(r, type), *colon = strchr(text, ':');
  const char *name = format(r->c, "%.*s", (int)strcspn(text, ": "), text);
  const Builtin *known = find_builtin(format(r->c, "R.%s", word_in("llvm c", name) ? "cpu" : name));
  if (!known || known->run != device_of_type) fail(r->c, "there is no device '%s'", name);
  if (colon) index = eval_text(r, colon + 1, false);
  return device_of_type(r, (Val[]){index, NULL}, known->variant);
}

// ---- Types. ----

Ref to_type(Reader *r, Val v) {
  Ctx *c = r->c;
  DType dtype = VOID;
  if (v->kind == V_PATH && path_dtype(v->text, &dtype) && dtype) return prim_type(c, dtype);
  if (v->kind == V_PATH && starts_with(v->text, "R.")) v = call_value(r, v, &(Arguments){0});
  if (v->kind == V_FRESH) return prim_type(c, v->node->dtype);
  if (is_node(v, K_NONE)) return tuple_type(c, 0, NULL);
  if (v->kind != V_NODE || !has_trait(v->node, TYPE))
    mismatch(r, "a type, such as R.Tensor((2, 3), \"float32\")", v);
  return v->node;
}

static Ref to_types(Reader *r, Val v) {
  const Vals items = one_or_many(r, v);
  Refs types = {0};
  for (int i = 0; i < items.n; i++) PUSH(r->c, &types, to_type(r, items.at[i]));
  return list_of(r->c, &types);
}

static int to_rank(Reader *r, Val given, int known) {
  const int64_t rank = given ? to_int(r, given) : -1;
  if (rank < -1 || rank > MAX_RANK)
    fail(r->c, "ndim must be from -1 to %d, not %lld", MAX_RANK, (long long)rank);
  if (rank >= 0 && known >= 0 && rank != known)
    fail(r->c, "ndim is %d, but the shape has %d dimensions", (int)rank, known);
  return MAX((int)rank, known);
}

static BUILTIN(tensor) {
  Ctx *c = r->c;
  Val shape = a[0], element = a[1];
  if (shape && is_node(shape, K_STR) && !element) {
    element = shape;
    shape = NULL;
  }
  const DType dtype = element ? to_dtype(r, element) : VOID;
  Ref type = NULL;
  if (!shape) {
    type = tensor_type_ranked(c, dtype, to_rank(r, a[3], -1));
  } else if (is_node(shape, K_VAR)) {
    if (shape->node->kid[VAR_TYPE]->kind != K_SHAPE_TYPE) mismatch(r, "a shape", shape);
    type = with_kid(c, tensor_type_ranked(c, dtype, to_rank(r, a[3], rank_of(shape->node))),
                    TENSOR_SHAPE, shape->node);
  } else {
    if (is_node(shape, K_STR))
      fail(c, "a shape is a tuple; write one dimension as (\"%s\",)", str_of(shape->node));
    type = tensor_type(c, dtype, to_dims(r, shape));
    to_rank(r, a[3], rank_of(type));
  }
  return node_value(r, a[2] ? with_kid(c, type, TENSOR_VDEVICE, to_vdevice(r, a[2])) : type);
}

static BUILTIN(shape_annotation) {
  const Ref dims = a[0] ? to_dims(r, a[0]) : NULL;
  const int rank = to_rank(r, a[1], dims ? dims->n : -1);
  return node_value(r, dims ? shape_type(r->c, dims) : shape_type_ranked(r->c, rank));
}

// With `value="n"`, a parameter of this type is the symbol n, which the text names.
static BUILTIN(prim) {
  if (!a[0] && !a[1]) fail(r->c, "R.Prim needs a data type");
  const bool named = a[1] && is_node(a[1], K_STR);
  const DType dtype = a[0] ? to_dtype(r, a[0]) : named ? I64 : to_scalar(r, a[1])->dtype;
  if (!dtype) fail(r->c, "R.Prim needs a data type");
  const char *symbol = named                          ? str_of(a[1]->node)
                       : a[1] && is_node(a[1], K_SYM) ? name_of(a[1]->node)
                                                      : NULL;
  return new_value(r, (Value){.kind = V_NODE, .node = prim_type(r->c, dtype), .text = symbol});
}

// `relax.Tuple([x, y])` makes a value, and is the same name here as the type R.Tuple.
static BUILTIN(tuple_annotation) {
  Val given = a[0]->n == 1 ? a[0]->items[0] : a[0];
  if (given != a[0] && given->kind == V_SEQUENCE && given->n && is_relax_value(given->items[0]))
    return tagged(r, V_COMPUTED, to_relax(r, given));
  const Ref fields = to_types(r, given);
  return node_value(r, tuple_type(r->c, fields->n, fields->kid));
}

static BUILTIN(callable) {
  const Ref params = a[0] ? to_types(r, a[0]) : NULL;
  const Ref result = a[1] ? to_type(r, a[1]) : any_type(r->c);
  return node_value(r, func_type(r->c, params, result, a[2] ? truth_of(r, a[2]) : params != NULL));
}

static BUILTIN(any) { return node_value(r, any_type(r->c)); }

static BUILTIN(distributed) { fail(r->c, "distributed tensors are not supported"); }

// ---- Values. ----

Ref to_relax(Reader *r, Val v) {
  Ctx *c = r->c;
  spend(r, 1);
  v = settle(r, v);
  if (v->kind == V_SEQUENCE) {
    Refs fields = {0};
    for (int i = 0; i < v->n; i++) PUSH(c, &fields, to_relax(r, v->items[i]));
    return tuple(c, fields.n, fields.at);
  }
  if (is_node(v, K_NONE) && r->fn)
    return add_binding(r, call_op(c, "null_value", 0, NULL), NULL, NULL);
  if (is_node(v, K_NONE) && r->nests) return call_op(c, "null_value", 0, NULL);
  const Kind kind = v->kind <= V_NUMBER ? v->node->kind : K_NONE;
  const bool relax = kind && kind != K_OP && has_trait(v->node, r->nests ? RELAX : RELAX | ATOM);
  if (!relax && !(kind && has_trait(v->node, SCALAR) && v->node->dtype))
    mismatch(r, "a Relax value", v);
  return v->node;
}

// As V_COMPUTED, these are bound even where the same Python value would only be named.
static Val computed(Reader *r, Ref value) { return tagged(r, V_COMPUTED, value); }

static BUILTIN(shape) { return node_value(r, shape_value(r->c, to_dims(r, a[0]))); }
static BUILTIN(prim_value) { return computed(r, to_scalar(r, a[0])); }
static BUILTIN(string) { return to_text(r, a[0]), computed(r, a[0]->node); }
static BUILTIN(dtype) { return node_value(r, dtype_node(r->c, to_dtype(r, a[0]))); }
static BUILTIN(fields) { return computed(r, to_relax(r, a[0])); }

// One with a type is only named, never bound. Its value's item is the type, which its calls use.
static BUILTIN(extern_function) {
  const Ref function = NODE(r->c, K_EXTERN, 0, str(r->c, to_text(r, a[0])));
  if (!a[1] && !a[2]) return node_value(r, function);
  Val type = node_value(r, to_type(r, a[1] ? a[1] : a[2]));
  if (!is_node(type, K_FUNC_TYPE)) mismatch(r, "an R.Callable", type);
  Value typed = *sequence(r, 1, &type);
  typed.kind = V_NODE;
  typed.node = function;
  return container(r, V_ALIAS, 1, (Val[]){new_value(r, typed)});
}

static BUILTIN(get_item) { return apply_index(r, node_value(r, to_relax(r, a[0])), a[1]); }

static BUILTIN(cast_to_type) {
  Val type = a[1] ? a[1] : a[2];
  if (!type) fail(r->c, "R.match_cast needs a type");
  const Ref value = to_relax(r, a[0]);
  const Ref cast = match_cast(r->c, value, to_type(r, type));
  const Ref symbol = is_node(type, K_PRIM_TYPE) && type->text
                         ? symbol_named(r, type->text, type->node->dtype)
                         : NULL;
  if (!symbol || map_get(&current_function(r)->defined, symbol)) return computed(r, cast);
  map_put(r->c, &r->fn->outputs, symbol, symbol);
  Val bound = node_value(r, bind_variable(r, symbol, cast));
  return container(r, V_ALIAS, 1, &bound);
}

static BUILTIN(emit_value) {
  if (is_node(a[0], K_VAR) && !a[1]) return a[0];
  const Ref value = to_relax(r, a[0]);
  return node_value(r, add_binding(r, value, NULL, a[1] ? to_type(r, a[1]) : NULL));
}

static Ref variables_in(Ctx *c, Ref e) {
  return list_join(c, find_all(c, e, K_VAR), find_all(c, e, K_SYM));
}

Val call_tensor_expression(Reader *r, const Arguments *args) {
  Ctx *c = r->c;
  current_function(r);
  if (!r->answers)
    fail(c, "%s runs Python, so it needs a decorator in a running program", args->callee);
  Refs positional = {0};
  Ref named = empty_dict(c);
  for (int i = 0; i < args->n; i++) {
    const Ref value = to_attribute(r, args->values[i]);
    if (args->keywords[i])
      named = dict_set(c, named, args->keywords[i], value);
    else
      PUSH(c, &positional, value);
  }
  const Ref question = LIST(c, list_of(c, &positional), named);
  if (!r->answers->n) {
    r->question = question;
    fail(c, "%s awaits its kernel", args->callee);
  }
  enum { ASKED, NAME, KERNEL, CALL, PARTS };
  const Ref answer = r->answers->kid[0], variables = variables_in(c, question);
  r->answers = list_drop(c, r->answers, 0);
  if (answer->n != PARTS || answer->kid[NAME]->kind != K_STR ||
      answer->kid[KERNEL]->kind != K_KERNEL || !is_call(answer->kid[CALL], "call_tir") ||
      variables_in(c, answer->kid[ASKED])->n != variables->n)
    fail(c, "this is not the %s that was answered", args->callee);
  // Each reading makes its own variables, in the same order.
  const Ref made =
      substitute_all(c, answer->kid[CALL], variables_in(c, answer->kid[ASKED]), variables);
  const Ref kernel = answer->kid[KERNEL];
  Ref callee = map_get(&r->emitted, kernel);
  if (!callee)
    callee = map_put(c, &r->emitted, kernel, mod_add(r->mod, str_of(answer->kid[NAME]), kernel));
  return computed(r, with_operand(c, made, 0, callee));
}

static BUILTIN(dataflow) { return tagged(r, V_FRAME, NONE); }

static BUILTIN(output) {
  Function *fn = current_function(r);
  if (!fn->dataflow) fail(r->c, "R.output belongs in a `with R.dataflow():` block");
  for (int i = 0; i < a[0]->n; i++) {
    Val given = a[0]->items[i];
    if (!is_node(given, K_VAR) && !is_node(given, K_SYM)) mismatch(r, "a variable", given);
    map_put(r->c, &fn->outputs, given->node, given->node);
  }
  return &none_value;
}

// ---- The module's own statements. ----

static BUILTIN(module_attrs) {
  r->mod->attrs = constant_attributes(r, r->mod->attrs, a[0]);
  return &none_value;
}

static BUILTIN(global_infos) {
  r->mod->infos = constant_attributes(r, r->mod->infos, a[0]);
  return &none_value;
}

static BUILTIN(dummy_info) { return &none_value; }

#define DEVICE_ROW(name, type) {"tvm." #name " R." #name, "index? dev_id?", device_of_type, type},
const Builtin relax_builtins[] = {
    {"R.Tensor R.TensorType R.TensorStructInfo", "shape? dtype? vdevice? ndim?", tensor, 0},
    {"R.Shape R.ShapeType R.ShapeStructInfo", "values? ndim?", shape_annotation, 0},
    {"R.Prim R.PrimStructInfo tvm.PrimType", "dtype? value?", prim, 0},
    {"R.Tuple R.TupleType R.TupleStructInfo", "*fields", tuple_annotation, 0},
    {"R.Callable", "params? ret? purity? derive_func?", callable, 0},
    {"R.Any R.Object R.AnyType R.ObjectStructInfo", "", any, 0},
    {"R.DTensor R.device_mesh R.dist.device_mesh", "*arguments", distributed, 0},
    {"R.shape", "value", shape, 0},
    {"R.ShapeExpr", "values", shape, 0},
    {"R.prim_value R.PrimValue", "value", prim_value, 0},
    {"R.str R.StringImm", "value", string, 0},
    {"R.dtype R.DataTypeImm tvm.DataType np.dtype", "value", dtype, 0},
    {"R.tuple", "*fields", fields, 0},
    {"R.ExternFunc", "global_symbol ty? struct_info?", extern_function, 0},
    {"R.TupleGetItem", "tuple_value index", get_item, 0},
    {"R.match_cast R.emit_match_cast", "value ty? struct_info?", cast_to_type, 0},
    {"R.emit", "value annotate_ty?", emit_value, 0},
    {"R.dataflow", "", dataflow, 0},
    {"R.output", "*vars", output, 0},

    {"I.module_attrs", "attrs allow_overwrite?", module_attrs, 0},
    {"I.module_global_infos", "global_infos", global_infos, 0},
    {"I.dummy_global_info", "", dummy_info, 0},
    {"I.vdevice tvm.VDevice VDevice", "target? vdevice_id? memory_scope?", vdevice, 0},
    {"I.lookup_vdevice", "target_kind device_index?", lookup_vdevice, 0},
    {"T.target tvm.Target", "target_config host?", target, 0},
    {"R.device tvm.device", "device_type? index? dev_type? dev_id?", device, 0},
    DEVICES(DEVICE_ROW){0},
};
