// Joins a model and a loss in one function, which Gradient can then differentiate.
#include "passes/training/training.h"

static void emit_body(Builder *b, Ref func, Map *copies) {
  require_one_block(b->c, func, "AppendLoss");
  EACH (binding, bindings_of(func)) {
    b->c->pos = binding->pos;
    Ref value = substitute_afresh(b->c, bound_value(binding), copies);
    emit_copy_of(b, bound_var(binding), value, copies);
  }
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref name = pass_arg(c, args, "func_name"), model = named_function(m, name);
  Ref loss = pass_arg(c, args, "loss_function"), new_name = pass_arg(c, args, "new_func_name");
  if (loss->kind == K_STR) loss = named_function(m, loss);
  if (loss->kind != K_FUNC) fail(c, "AppendLoss: the loss must be a Relax function, or its name");
  if (!is_tensor(loss->kid[FUNC_RESULT]) || rank_of(loss->kid[FUNC_RESULT]))
    fail(c, "AppendLoss: the loss must give one number, not %s", show(c, loss->kid[FUNC_RESULT]));

  Map copies = {0}, of_loss = {0};
  Ref params = copy_params(c, model->kid[FUNC_PARAMS], &copies), inputs = loss->kid[FUNC_PARAMS];
  Builder b = begin_function(m, params);
  emit_body(&b, model, &copies);
  Ref results = substitute_afresh(c, result_of(model), &copies);
  if (results->kind != K_TUPLE) results = TUPLE(c, results);
  EACH (result, results)
    if (result->kind != K_VAR) fail(c, "AppendLoss: each result of the model must be a variable");
  const int64_t n = pass_arg(c, args, "num_backbone_outputs")->i;
  if (n < 1 || n > results->n || n > inputs->n)
    fail(c, "AppendLoss: cannot pass %lld of the model's %d results to a loss of %d parameters",
         (long long)n, results->n, inputs->n);

  Ref taken = list_slice(c, inputs, 0, (int)n), given = list_slice(c, results, 0, (int)n);
  apply_signature(c, "the loss", taken, given, any_type(c));
  EACH (input, taken) {
    solve_symbols(c, type_of(c, input), type_of(c, given->kid[input_at]), &of_loss);
    map_put(c, &of_loss, input, given->kid[input_at]);
  }
  params = list_join(c, params, copy_params(c, list_slice(c, inputs, (int)n, inputs->n), &of_loss));
  emit_body(&b, loss, &of_loss);
  results = list_insert(c, list_slice(c, results, (int)n, results->n), 0,
                        substitute_afresh(c, result_of(loss), &of_loss));
  Ref result = results->n == 1 ? results->kid[0] : tuple(c, results->n, results->kid);
  add_beside(m, model, new_name == NONE ? format(c, "%s_loss", str_of(name)) : str_of(new_name),
             end_function(&b, params, result, NULL));
  return mod_close(m);
}

const Pass append_loss_pass = {
    "AppendLoss",
    "func_name: str, loss_function: attr, num_backbone_outputs: int = 1, new_func_name: str = None",
    "Adds NAME_loss, which passes the function's first results to a loss", run};
