// InsertCopies: brings each operand to where it is needed, once, unless it is known to be there.
//
// A tensor stays where it was made until something elsewhere reads it, so R.to_vdevice only marks
// where the kernels that follow it run. Where a parameter lies is found out at run time.
#include "analysis/constants.h"
#include "passes/device/devices.h"
#include "passes/pass.h"

const char *vdevice_kind(Ref vdevice) {
  Ref kind = dict_get(vdevice->kid[VDEVICE_TARGET], "kind");
  return kind && kind->kind == K_STR ? str_of(kind) : "unknown";
}

const char *device_for(Ctx *c, Ref e, const char *fallback) {
  Ref found = find_all(c, e, K_VDEVICE);
  if (!found->n) return fallback;
  const char *kind =
      same(vdevice_kind(found->kid[0]), "nvptx") ? "cuda" : vdevice_kind(found->kid[0]);
  if (word_in("cuda opencl", kind)) return format(c, "%s:%d", kind, (int)found->kid[0]->i);
  return word_in("llvm c", kind) ? NULL : fallback;
}

typedef struct {
  Map written;
  Map copies;  // (variable, device) -> the position of its copy's binding, from 1
} Copier;

// Operators that give their first operand's memory, and others that do not look at any elements.
static bool passes_through(Ref value) {
  return op_of(value) && word_in(
                             "relaxc.view relaxc.after relaxc.writable to_vdevice hint_on_device "
                             "memory.view memory.ensure_zero_offset builtin.stop_lift_params",
                             op_of(value)->name);
}

static bool reads_no_elements(Ref value) {
  const char *name = op_of(value)->name;
  return passes_through(value) || word_in("shape_of relaxc.on_device relaxc.copy_back", name) ||
         starts_with(name, "inspect.") || ends_with(name, "_closure") || strstr(name, ".kill_");
}

// Where a call reads its operands and leaves its results; NULL if it takes them as they come.
static Ref place_of_call(Mod *m, Ref value) {
  Ctx *c = m->c;
  if (value->kind != K_CALL) return NULL;
  const bool of_kernel = is_call(value, "call_tir") || is_call(value, "call_tir_inplace");
  Ref callee = of_kernel ? operand(value, 0) : value->kid[CALL_CALLEE];
  if (callee->kind == K_GLOBAL) callee = mod_get(m, callee);
  if (callee->kind == K_KERNEL && attr(callee, DEVICE)) return attr(callee, DEVICE);
  if (is_call(value, "relaxc.blas_matmul")) return call_arg(c, value, "device");
  return callee->kind == K_KERNEL || callee->kind == K_EXTERN ||
                 (op_of(value) && !reads_no_elements(value))
             ? str(c, HOST)
             : NULL;
}

// NULL if that is known only at run time.
static Ref place_of(const Builder *b, Ref atom) {
  Ref value = value_of(b, atom);
  while (passes_through(value) || value->kind == K_MATCH_CAST || value->kind == K_ITEM)
    value = value_of(b, value->kind == K_CALL ? operand(value, 0) : value->kid[0]);
  if (value->kind == K_CONST || calls_run_once(b->mod, value)) return str(b->c, HOST);
  return is_call(value, "relaxc.on_device") ? operand(value, 1) : place_of_call(b->mod, value);
}

static bool may_hold_tensors(Ref type) {
  return type->kind == K_TENSOR_TYPE || type->kind == K_TUPLE_TYPE || type->kind == K_ANY_TYPE;
}

static Ref bring(Builder *b, Copier *s, Ref atom, Ref place, bool is_stable) {
  Ctx *c = b->c;
  if (atom->kind == K_TUPLE) {
    EACH (field, atom) atom = with_kid(c, atom, field_at, bring(b, s, field, place, is_stable));
    return atom;
  }
  if ((atom->kind != K_VAR && atom->kind != K_CONST) || !may_hold_tensors(type_of(c, atom)) ||
      place_of(b, atom) == place)
    return atom;
  Ref copy = CALL_OP(c, "relaxc.on_device", atom, place);
  const int64_t at = map_int(&s->copies, copy) - 1;
  if (is_stable && at >= 0 && at < b->bindings.n && bound_value(b->bindings.at[at]) == copy)
    return bound_var(b->bindings.at[at]);
  Ref var = emit(b, copy, atom->kind == K_VAR ? name_of(atom) : NULL);
  map_put_int(c, &s->copies, copy, b->bindings.n);
  return var;
}

// A kernel's operands. The device has the weights already, and a launch finds them there.
static Ref bring_operands(Builder *b, Copier *s, Ref call, Ref place, bool is_stable) {
  Ctx *c = b->c;
  Ref operands = operand(call, 1);
  Ref changed =
      is_call(call, "call_tir_inplace") ? call_arg(c, call, "inplace_indices") : empty_list(c);
  EACH (given, operands)
    if (!is_weight(b, given) || list_find(changed, i64(c, given_at)) >= 0)
      operands = with_kid(c, operands, given_at, bring(b, s, given, place, is_stable));
  return with_kid(c, call->kid[CALL_ARGS], 1, operands);
}

// What a call has changed in the copies goes back to the originals.
static void copy_back(Builder *b, Ref originals, Ref copies) {
  EACH (original, originals) {
    Ref copy = copies->kid[original_at];
    if (original == copy) continue;
    if (original->kind == K_TUPLE)
      copy_back(b, original, copy);
    else
      OP(b, "relaxc.copy_back", original, copy);
  }
}

// A result that was written in place is its operand under another name, so later writes to either
// must show in both. Where a copy was written instead, the original takes its values and its place.
static Ref with_originals(Builder *b, Ref result, Ref originals, Ref copies, Ref indices) {
  Refs fields = {0};
  EACH (index, indices) {
    Ref field = indices->n == 1 ? result : emit_item(b, result, index_at);
    if (index->i >= 0 && originals->kid[index->i] != copies->kid[index->i])
      field = OP(b, "relaxc.copy_back", originals->kid[index->i], field);
    PUSH(b->c, &fields, field);
  }
  return fields.n == 1 ? fields.at[0] : emit(b, tuple(b->c, fields.n, fields.at), NULL);
}

static Ref insert(Builder *b, Ref binding, Ref value, void *copier) {
  Ctx *c = b->c;
  Copier *s = copier;
  // A copy serves again only if nothing writes to what it was made of.
  bool is_stable = true;
  EACH (var, value->kind == K_CALL ? used_vars(c, bound_value(binding)) : NONE)
    is_stable &= !map_get(&s->written, var);
  if (value->kind == K_BRANCH)
    return with_kid(c, value, BRANCH_COND,
                    bring(b, s, value->kid[BRANCH_COND], str(c, HOST), false));
  Ref place = place_of_call(b->mod, value);
  if (!place) return value;
  Ref args = value->kid[CALL_ARGS];
  if (is_call(value, "call_tir") || is_call(value, "call_tir_inplace"))
    args = bring_operands(b, s, value, place, is_stable);
  else
    EACH (given, args) args = with_kid(c, args, given_at, bring(b, s, given, place, is_stable));
  if (args == value->kid[CALL_ARGS] || (op_of(value) && !has_op_flag(value, MUTATES)))
    return with_kid(c, value, CALL_ARGS, args);
  Ref result = emit(b, with_kid(c, value, CALL_ARGS, args), name_of(bound_var(binding)));
  if (op_of(value) && find_param(signature_of(c, op_of(value)), "inplace_indices") >= 0)
    return with_originals(b, result, operand(value, 1), args->kid[1],
                          call_arg(c, value, "inplace_indices"));
  copy_back(b, value->kid[CALL_ARGS], args);
  return result;
}

static Ref insert_in_function(Mod *m, Ref name, Ref func, void *copier) {
  (void)name;
  return has_flag(func, RUN_ONCE) ? func : rewrite_function(m, func, insert, copier);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  bool has_devices = false;
  EACH (call, find_all(c, module, K_CALL)) {
    Ref place = place_of_call(m, call);
    if (is_call(call, "relaxc.on_device")) return module;  // done already
    has_devices |= place && place != str(c, HOST);
  }
  if (!has_devices) return module;
  return map_functions(c, module, insert_in_function, &(Copier){.written = find_written(m)});
}

const Pass insert_copies_pass = {
    "InsertCopies", "", "Copies tensors to the devices of the kernels that read them", run};
