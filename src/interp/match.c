// Matching values to types: defining the symbols that stand alone, then checking every dimension.
#include "interp/machine.h"

void define_dim(Frame *f, Ref dim, int64_t size) {
  while (dim->kind == K_CAST) dim = dim->kid[CAST_VALUE];
  if (dim->kind != K_SYM) return;
  const int slot = slot_of(f->routine, dim);
  if (f->defined[slot]) return;
  PUSH(f->m->c, &f->m->defined, &f->defined[slot]);
  f->defined[slot] = true;
  f->words[slot] = cast_word(dim->dtype, I64, (Word){.i = size});
}

void check_dim(Frame *f, Ref dim, int64_t size, int axis, const char *what) {
  const int64_t expected = evaluate_scalar(f, dim).i;
  if (expected != size)
    check_runtime(f->m, rt_wrong_dim(f->m->t, what, axis, size, expected,
                                     dim->kind == K_INT ? NULL : show(f->m->c, dim)));
}

static const int64_t *sizes_in(const rx_value *value) {
  return value->kind == RX_VALUE_TENSOR ? value->as.tensor.shape : value->as.shape.dims;
}

// The dimensions that a type spells out: a list, a variable of shape type, or none.
static Ref written_dims(Ref type) {
  return type->kind == K_TENSOR_TYPE || type->kind == K_SHAPE_TYPE ? type->kid[0]
         : type->kind == K_BUFFER                                  ? type->kid[BUFFER_SHAPE]
                                                                   : NONE;
}

void define_from_value(Frame *f, Ref type, const rx_value *value, const char *what) {
  static const uint8_t kinds[N_KINDS] = {
      [K_TENSOR_TYPE] = RX_VALUE_TENSOR, [K_BUFFER] = RX_VALUE_TENSOR,
      [K_SHAPE_TYPE] = RX_VALUE_SHAPE,   [K_TUPLE_TYPE] = RX_VALUE_TUPLE,
      [K_FUNC_TYPE] = RX_VALUE_CLOSURE,
  };
  const int kind = kinds[type->kind];
  if (type->kind == K_PRIM_TYPE) word_from(f->m, type->dtype, value, what);
  // The name of a host function passes for a function.
  if (!kind || (kind == RX_VALUE_CLOSURE && value->kind == RX_VALUE_STRING)) return;
  const int count = kind == RX_VALUE_TUPLE     ? type->n
                    : kind == RX_VALUE_CLOSURE ? -1
                                               : rank_of(type);
  check_runtime(f->m, rt_expect(f->m->t, value, kind, runtime_dtype(type->dtype), count, what));
  if (kind == RX_VALUE_TUPLE)
    EACH (field, type) define_from_value(f, field, &value->as.tuple.fields[field_at], what);
  if (written_dims(type)->kind == K_LIST)
    EACH (dim, written_dims(type)) define_dim(f, dim, sizes_in(value)[dim_at]);
}

void check_against_type(Frame *f, Ref type, const rx_value *value, const char *what) {
  Machine *m = f->m;
  if (type->kind == K_TUPLE_TYPE)
    EACH (field, type) check_against_type(f, field, &value->as.tuple.fields[field_at], what);
  Ref dims = written_dims(type);
  if (dims->kind == K_LIST)
    EACH (dim, dims) check_dim(f, dim, sizes_in(value)[dim_at], dim_at, what);
  if (dims->kind != K_VAR) return;
  const rx_value *shape = &f->values[slot_of(f->routine, dims)];
  check_runtime(
      m, rt_expect(m->t, shape, RX_VALUE_SHAPE, (rx_dtype){0}, -1, name_of(dims)) ||
             rt_expect(m->t, value, RX_VALUE_TENSOR, (rx_dtype){0}, shape->as.shape.ndim, what));
  for (int i = 0; i < shape->as.shape.ndim; i++)
    if (sizes_in(value)[i] != sizes_in(shape)[i])
      check_runtime(m, rt_wrong_dim(m->t, what, i, sizes_in(value)[i], sizes_in(shape)[i], NULL));
}

void match_value(Frame *f, Ref type, const rx_value *value, const char *what) {
  define_from_value(f, type, value, what);
  check_against_type(f, type, value, what);
}
