// What is known about a value that comes by more than one path, or lies in a sequence.
#include "import/onnx/import.h"

// ---- Sequences and optionals. ----

uint64_t possible_ranks(Contents contents) {
  if (!contents.tensors) return 0;
  const int rank = rank_of(contents.tensors);
  if (rank >= 0) return UINT64_C(1) << MIN(rank, MAX_OPEN_RANK + 1);
  return contents.ranks ? contents.ranks : UINT64_MAX;
}

Contents joined_contents(Ctx *c, Contents a, Contents b) {
  const uint64_t ranks = possible_ranks(a) | possible_ranks(b);
  if (a.tensors && b.tensors) a.tensors = common_type(c, a.tensors, b.tensors);
  return (Contents){a.tensors ? a.tensors : b.tensors, a.sequence || b.sequence, ranks};
}

Contents contents_of(Importer *im, Ref value) {
  Ctx *c = im->c;
  const Contents *known = map_get(&im->contents, value);
  if (known) return *known;
  if (is_tensor_value(value)) {
    const bool fixed = is_static(dims_of(value));
    return (Contents){.tensors = fixed ? type_of(c, value)
                                       : tensor_type_ranked(c, dtype_of(value), rank_of(value))};
  }
  Contents contents = {.sequence = value->kind == K_TUPLE};
  if (contents.sequence) {
    EACH (x, value) contents = joined_contents(c, contents, contents_of(im, x));
  }
  return contents;
}

Ref with_contents(Importer *im, Ref var, Contents contents) {
  Contents *kept = NEW(im->c, Contents, 1);
  *kept = contents;
  map_put(im->c, &im->contents, var, kept);
  return var;
}

// ---- Any value. ----

Common common_of(Importer *im, Ref value, const Map *symbols) {
  Common common = {is_tensor_value(value), NULL, contents_of(im, value)};
  if (!common.tensor || !dims_of(value)) return common;
  common.dims = dims_of(value);
  EACH (dim, dims_of(value))
    if (!is_in_scope(im->c, symbols, dim)) common.dims = with_kid(im->c, common.dims, dim_at, NONE);
  return common;
}

Common joined_commons(Ctx *c, Common a, Common b) {
  Common both = {a.tensor && b.tensor, NULL, joined_contents(c, a.contents, b.contents)};
  if (both.tensor && !dtype_of(both.contents.tensors))
    fail(c, "a value is %s on one path and %s on another",
         dtype_name(c, dtype_of(a.contents.tensors)), dtype_name(c, dtype_of(b.contents.tensors)));
  if (!both.tensor || !a.dims || !b.dims || a.dims->n != b.dims->n) return both;
  both.dims = a.dims;
  EACH (dim, a.dims) {
    Ref other = b.dims->kid[dim_at];
    if (dim == NONE || other == NONE || dims_equal(c, dim, other) != YES)
      both.dims = with_kid(c, both.dims, dim_at, NONE);
  }
  return both;
}

Ref loose_type(Ctx *c, Common common) {
  if (!common.tensor) return any_type(c);
  const DType dtype = dtype_of(common.contents.tensors);
  if (common.dims && list_find(common.dims, NONE) < 0) return tensor_type(c, dtype, common.dims);
  return tensor_type_ranked(c, dtype, common.dims ? common.dims->n : -1);
}

Ref exact_type(Ctx *c, Common common) {
  if (!common.dims) return loose_type(c, common);
  Refs dims = {0};
  EACH (dim, common.dims) PUSH(c, &dims, dim == NONE ? new_sym(c, "size", I64) : dim);
  return tensor_type(c, dtype_of(common.contents.tensors), list_of(c, &dims));
}

Ref cast_to_common(Importer *im, Ref value, Common common) {
  Ref type = exact_type(im->c, common);
  if (type != type_of(im->c, value)) value = emit(im->b, match_cast(im->c, value, type), NULL);
  return common.dims ? value : with_contents(im, value, common.contents);
}

Ref relax_value(Importer *im, Ref value) {
  return value == NONE ? emit_op(im->b, "null_value", 0, NULL) : value;
}

Ref relax_values(Importer *im, Ref values) {
  Refs converted = {0};
  EACH (value, values) PUSH(im->c, &converted, relax_value(im, value));
  return tuple(im->c, converted.n, converted.at);
}
