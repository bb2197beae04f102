// A library with code for several levels of a processor. Each level is a model of its own, which
// wants the weights laid out its own way. So the library stores them once, unprepared, and the
// level that is chosen prepares them when its first instance is made.
#ifndef RELAXC_RUNTIME_LEVELS_H
#define RELAXC_RUNTIME_LEVELS_H

#include <stdatomic.h>

#include "runtime/kernel.h"

typedef struct {
  int64_t offset;
  rx_dtype dtype;
  int32_t ndim;
  const int64_t *shape;
} rt_placed;

// A call of the preparer. Its inputs are in the stored weights, and its outputs in the image.
typedef struct {
  int32_t n_inputs, n_outputs;
  const rt_placed *tensors;
} rt_step;

typedef struct {
  int64_t from, to, size;
} rt_copy;

typedef struct rt_recipe {
  int64_t bytes;  // of the image
  int32_t n_copies;
  const rt_copy *copies;
  const rx_model *preparer;  // NULL if there are no steps
  const rt_step *steps;      // one for each of its functions
  // The level's instances share the image.
  atomic_bool locked;
  int64_t users;
  char *image;
} rt_recipe;

// The best of the model's levels that this processor runs; the model itself if it has none.
RT_API const rx_model *rt_choose_level(const rx_model *model);

#endif
