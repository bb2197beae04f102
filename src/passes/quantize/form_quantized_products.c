// FormQuantizedProducts: the operators between dequantizations and quantizations work on codes.
#include "passes/clean/dead_code_elimination.h"
#include "passes/clean/eliminate_common_subexpr.h"
#include "passes/quantize/quantizer.h"
#include "target/dot.h"

// The rewrites read operands later than the program did, so nothing may write to those.
static bool may_rewrite(Quantizer *z, Builder *b, Ref binding, Ref value) {
  z->b = b;
  // A variable is made anew when its type becomes more precise.
  EACH (x, z->written.n ? find_all(z->c, bound_value(binding), K_VAR) : NONE)
    if (map_get(&z->written, x)) map_put(z->c, &z->written, renamed(b, x), NONE);
  return op_of(value) && is_movable(b->mod, &z->written, binding) &&
         !find_all(z->c, value, K_VDEVICE)->n;
}

static Ref form(Builder *b, Ref binding, Ref value, void *quantizer) {
  static Ref (*const rewrites[])(Quantizer *, Ref) = {sink_dequantize, form_block_product,
                                                      form_product, extend_sums, requantize};
  if (!may_rewrite(quantizer, b, binding, value)) return value;
  for (int i = 0; i < COUNT(rewrites); i++) {
    Ref result = rewrites[i](quantizer, value);
    if (result) return result;
  }
  return value;
}

static Ref tie(Builder *b, Ref binding, Ref value, void *quantizer) {
  Ref tied =
      may_rewrite(quantizer, b, binding, value) ? take_product_codes(quantizer, value) : NULL;
  return tied ? tied : value;
}

static Ref pack(Builder *b, Ref binding, Ref value, void *quantizer) {
  Ref packed = may_rewrite(quantizer, b, binding, value) ? pack_sub_bytes(quantizer, value) : NULL;
  return packed ? packed : value;
}

typedef struct {
  Quantizer *z;
  Map uses;
} Copier;

// A dequantize fuses only into a sole user, so each user gets its own. Matrix products keep sharing
// theirs, by which CombineParallelMatmul finds them.
static Ref copy_dequantizes(Builder *b, Ref binding, Ref value, void *copier) {
  Copier *s = copier;
  if (!may_rewrite(s->z, b, binding, value) || is_call(value, "matmul")) return value;
  EACH (x, find_all(b->c, value, K_VAR)) {
    Ref source = map_int(&s->uses, x) > 1 ? source_call(s->z, x, "dequantize") : NULL;
    if (source) value = substitute_one(b->c, value, x, emit(b, source, name_of(x)));
  }
  return value;
}

static Ref sweep(Mod *m, Quantizer *z, Ref func, BindingHook hook, void *arg) {
  z->stages = find_stages(m, &z->written, func);
  Ref after = rewrite_function(m, func, hook, arg);
  return after == func ? func : remove_unused(m, &z->written, after);
}

static Ref form_in_function(Mod *m, Ref name, Ref func, void *quantizer) {
  (void)name;
  Quantizer *z = quantizer;
  bool has_codes = false;
  z->has_products = false;
  z->multiplied = (Map){0};
  EACH (binding, find_all(m->c, func, K_BIND)) {
    Ref value = bound_value(binding);
    if (!op_of(value)) continue;
    z->has_products |= is_call(value, "matmul") || starts_with(op_of(value)->name, "nn.conv");
    EACH (x, value->kid[CALL_ARGS])
      has_codes |= is_tensor(x) && is_integer(dtype_of(x)) && dtype_bits(dtype_of(x)) <= 16;
  }
  if (!has_codes || is_region(func)) return func;
  Ref formed = sweep(m, z, func, form, z);
  if (z->multiplied.n) formed = sweep(m, z, formed, tie, z);
  // Products of one input have each converted it.
  if (formed != func) formed = merge_repeats(m, &z->written, formed, false);
  formed = sweep(m, z, formed, pack, z);
  Copier copier = {.z = z};
  count_uses(m->c, formed, &copier.uses);
  return sweep(m, z, formed, copy_dequantizes, &copier);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Ref name = pass_arg(c, args, "target");
  const Target *target = find_target(c, name == NONE ? "native" : str_of(name));
  const bool only_signed = has_dot(target->isa, I8, I8) && !has_dot(target->isa, U8, I8);
  Quantizer z = {.c = c,
                 .written = find_written(mod_open(c, module)),
                 .data_type = only_signed ? I8 : U8,
                 .has_block_products = !target->device};
  return map_functions(c, module, form_in_function, &z);
}

const Pass form_quantized_products_pass = {
    "FormQuantizedProducts", "target: str = None",
    "Turns products of dequantized operands into products of their codes", run};
