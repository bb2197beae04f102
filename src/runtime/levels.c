// Choosing a level, and preparing its weights.
#include "runtime/levels.h"

#include "runtime/cpu.h"
#include "runtime/instance.h"

RT_API const rx_model *rt_choose_level(const rx_model *model) {
  const rx_model *const *level = ((const rt_program *)model->program)->levels;
  if (!level) return model;
  while (level[1] && rt_missing_feature(((const rt_program *)level[0]->program)->cpu_features))
    level++;
  return *level;
}

static int rt_take_step(rt_thread *t, rx_instance *preparer, int index, const rt_step *step,
                        const char *stored, const char *image) {
  const int32_t count = step->n_inputs + step->n_outputs;
  rx_value *values = rt_allocate(&t->instance->workspace, sizeof *values * (size_t)(count + 1));
  if (!values) return rt_fail(t, "out of memory");
  for (int32_t i = 0; i < count; i++) {
    const rt_placed *tensor = &step->tensors[i];
    values[i] =
        rx_tensor_value((void *)((i < step->n_inputs ? stored : image) + tensor->offset),
                        tensor->dtype.code, tensor->dtype.bits, tensor->ndim, tensor->shape);
  }
  rx_value output = {.kind = RX_VALUE_TUPLE,
                     .as.tuple = {values + step->n_inputs, step->n_outputs}};
  const rx_status status = rt_call(preparer, index, values, step->n_inputs, &output);
  rt_free(values);
  return status != RX_OK && rt_fail(t, "cannot prepare the weights: %s", rt_error(preparer));
}

static int rt_follow(rt_thread *t, const rt_recipe *recipe, const char *stored, char *image) {
  for (int32_t i = 0; i < recipe->n_copies; i++) {
    const rt_copy *copy = &recipe->copies[i];
    memcpy(image + copy->to, stored + copy->from, (size_t)copy->size);
  }
  if (!recipe->preparer) return 0;
  const rx_options options = {.size = sizeof options,
                              .threads = t->instance->options.threads,
                              .weights_path = t->instance->options.weights_path};
  char error[RT_MESSAGE_BYTES];
  rx_instance *preparer = rt_create(recipe->preparer, &options, error, sizeof error);
  int failed = !preparer && rt_fail(t, "%s", error);
  for (int i = 0; !failed && i < recipe->preparer->n_functions; i++)
    failed = rt_take_step(t, preparer, i, &recipe->steps[i], stored, image);
  rt_destroy(preparer);
  return failed;
}

static void rt_lock_recipe(rt_recipe *recipe) {
  while (atomic_exchange(&recipe->locked, true)) {
#ifndef RT_NO_OS
    rt_yield();
#endif
  }
}

RT_API int rt_prepare_weights(rt_thread *t, rt_recipe *recipe) {
  rx_instance *instance = t->instance;
  const char *stored = instance->weights;
  rt_lock_recipe(recipe);
  instance->recipe = recipe;
  int failed = 0;
  if (!recipe->image) {
    recipe->image = rt_allocate(&instance->workspace, (size_t)recipe->bytes + 1);
    failed =
        recipe->image ? rt_follow(t, recipe, stored, recipe->image) : rt_fail(t, "out of memory");
  }
  if (failed) rt_free(recipe->image), recipe->image = NULL;
  recipe->users++;
  instance->weights = recipe->image;
  recipe->locked = false;
  rt_unmap_weights(instance);
  instance->mapping = NULL;
  return failed;
}

RT_API void rt_drop_prepared_weights(rx_instance *instance) {
  rt_recipe *recipe = instance->recipe;
  if (!recipe) return;
  rt_lock_recipe(recipe);
  if (--recipe->users == 0) rt_free(recipe->image), recipe->image = NULL;
  recipe->locked = false;
}
