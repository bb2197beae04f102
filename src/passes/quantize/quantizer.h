// What the parts of FormQuantizedProducts share.
#ifndef RELAXC_PASSES_QUANTIZE_QUANTIZER_H
#define RELAXC_PASSES_QUANTIZE_QUANTIZER_H

#include "analysis/constants.h"
#include "passes/pass.h"

typedef struct {
  Ctx *c;
  Builder *b;
  Map written, stages;
  Map constants;    // variable -> its value as a constant, or NONE
  Map sums;         // variable -> the Sums that it was computed from
  Map multiplied;   // the set of the codes that block products read
  DType data_type;  // the bytes that the target multiplies by int8 weights
  bool has_block_products;
  bool has_products;  // of the function being rewritten
} Quantizer;

// A tensor that is (codes - zero) * scale, as the operands of a quantize or a dequantize.
typedef struct {
  Ref codes, scale, zero;
  int axis;       // -1 if there is one scale and one zero point in all
  int64_t block;  // 0 unless the positions along `axis` share them in blocks
} Quantized;

// A product's result: the integer raw + bias or, with a factor, the float32
// (raw + bias) * factor / count + offset. All but `raw` may be absent.
typedef struct {
  Ref raw;  // int32, or float32 that holds exact integers
  Ref bias, factor, offset;
  int64_t count;
  double bound;  // on the magnitude of raw + bias
} Sums;

// ---- Reading and making operands (codes.c). ----

// The call to `op` that gives `x`, if its operands may still be read; else NULL.
Ref source_call(const Quantizer *z, Ref x, const char *op);
bool is_ahead(const Quantizer *z, Ref x);  // whether the build can compute it
// Whether `x` folds, and all its elements lie from `low` to `high`.
bool is_within(Quantizer *z, Ref x, double low, double high);
bool read_number(Quantizer *z, Ref x, double *value);  // whether it folds to a single number
// Whether the scale is one constant by which multiplying and dividing keep 16-bit codes apart.
bool read_plain_scale(Quantizer *z, const Quantized *q, double *scale);
static inline bool is_single(Ctx *c, Ref x) { return is_int(product(c, dims_of(x)), 1); }
double least_code(Ctx *c, DType dtype);
double greatest_code(Ctx *c, DType dtype);
bool is_code_of(Quantizer *z, Ref zero, DType dtype);  // whether that type can hold a zero point

bool read_parameters(const Quantizer *z, Ref call, Quantized *q);  // of a quantize or a dequantize
// Whether `x` is a dequantize of integers to float32, all of whose shapes are known.
bool read_dequantized(const Quantizer *z, Ref x, Quantized *q);
bool same_parameters(Quantizer *z, const Quantized *p, const Quantized *q);
Ref emit_dequantize(Quantizer *z, const Quantized *q);

Ref emit_cast(Quantizer *z, Ref x, DType dtype);  // `x` itself if it has that type
// The elements of `x` as a scalar, or shaped to broadcast along one axis.
Ref emit_on_axis(Quantizer *z, Ref x, int axis, int rank);
// Turns int8 into uint8 by adding 128, or the reverse. Two of these cancel.
Ref emit_flipped(Quantizer *z, Ref bytes);
Ref unflipped(const Quantizer *z, Ref bytes);  // what emit_flipped() made `bytes` from; else NULL
// `x` with `widths` (two for each axis) of the code `zero` around it.
Ref emit_padded(Quantizer *z, Ref x, Ref widths, Ref zero);

// ---- The rewrites. Each gives what replaces a call, or NULL. ----

Ref sink_dequantize(Quantizer *z, Ref call);     // moves.c
Ref form_product(Quantizer *z, Ref call);        // products.c
Ref form_block_product(Quantizer *z, Ref call);  // sub_byte.c
Ref take_product_codes(Quantizer *z, Ref call);
Ref pack_sub_bytes(Quantizer *z, Ref call);
Ref extend_sums(Quantizer *z, Ref call);  // epilogues.c
Ref requantize(Quantizer *z, Ref call);
Ref emit_sums(Quantizer *z, Sums sums);  // and remembers them

#endif
