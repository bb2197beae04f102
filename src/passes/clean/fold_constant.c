#include "analysis/constants.h"
#include "interp/interp.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/common/functions.h"

// A fill of more elements is cheaper to make than to store.
enum { LARGEST_FILL = 1024, STEPS_PER_ELEMENT = 256 };

typedef struct {
  Map written;
  int64_t max_elements;  // -1: no limit
  Map results;           // value -> what it folds to, or NONE
} Folder;

static Ref fold_call(Builder *b, Folder *s, Ref value) {
  Ctx *c = b->c;
  Ref type = infer(b->mod, value), inputs = find_all(c, value, K_CONST);
  const bool is_shape = type->kind == K_SHAPE_TYPE;
  const double elements = is_shape ? 0 : fixed_size(type, false);
  if (elements < 0 || (!inputs->n && elements > LARGEST_FILL)) return NONE;
  if (expands_codes(c, value, type)) return NONE;
  int64_t steps = INT64_MAX;
  if (s->max_elements >= 0) {
    const double limit = (double)s->max_elements;
    if (elements > limit) return NONE;
    EACH (input, inputs)
      if (fixed_size(type_of(c, input), false) > limit) return NONE;
    steps = (MIN(s->max_elements, INT32_MAX) + 1) * STEPS_PER_ELEMENT;
  }
  Ref result = evaluate_constant(b->mod, value, steps);
  return result ? result : NONE;
}

// An operand that is a variable bound to a tuple or a shape stands for that value.
static Ref see_through(Ctx *c, Ref e, void *b) {
  if (e->kind != K_VAR)
    return e->flags & HAS_VAR && !has_trait(e, TYPE) ? map_kids(c, e, see_through, b) : e;
  Ref value = value_of(b, e);
  return is_atom(value) && !(value->flags & HAS_VAR) ? value : e;
}

// A call may be computed now if it is movable, so that its operands are what they seem and its
// result may be shared, and if it needs no symbol, host function or device. One that fails stays.
static Ref fold(Builder *b, Ref binding, Ref value, void *arg) {
  Folder *s = arg;
  Ctx *c = b->c;
  if (!is_movable(b->mod, &s->written, binding)) return value;
  if (value->kind == K_CONST) {
    map_put(c, &b->scope->renamed, bound_var(binding), value);
    return NULL;
  }
  // Like TVM's, the unlimited pass leaves items alone, and operators outside dataflow blocks.
  if (value->kind == K_ITEM && s->max_elements >= 0) {
    Ref fields = value_of(b, value->kid[ITEM_TUPLE]);
    const bool known = fields->kind == K_TUPLE && fields->kid[value->i]->kind == K_CONST;
    return known ? fields->kid[value->i] : value;
  }
  if (!op_of(value)) return value;
  if (s->max_elements < 0 && !b->dataflow && !is_call(value, "call_tir")) return value;
  Ref closed = see_through(c, value, b);
  if ((closed->flags & HAS_VAR) && free_vars(c, closed)->n) return value;
  if (!is_self_contained(b->mod, value)) return value;
  Ref result = map_get(&s->results, closed);
  if (!result) result = map_put(c, &s->results, closed, fold_call(b, s, closed));
  if (result == NONE) return value;
  return result->kind == K_TUPLE ? emit(b, result, name_of(bound_var(binding))) : result;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref limit = pass_arg(c, args, "max_elements");
  if (limit != NONE && limit->i < 0) fail(c, "max_elements must not be negative");
  Folder s = {.written = find_written(m), .max_elements = limit == NONE ? -1 : limit->i};
  Ref names = relax_function_names(m);
  EACH (name, names) mod_set(m, name, rewrite_function(m, mod_get(m, name), fold, &s));
  s.written = find_written(m);
  EACH (name, names) mod_set(m, name, remove_unused(m, &s.written, mod_get(m, name)));
  return mod_close(m);
}

const Pass fold_constant_pass = {"FoldConstant", "max_elements: int = None",
                                 "Computes the calls whose operands are all constant", run};
