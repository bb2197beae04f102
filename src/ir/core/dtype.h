// Element types: DLPack's code, bits and lanes in one word.
#ifndef RELAXC_IR_CORE_DTYPE_H
#define RELAXC_IR_CORE_DTYPE_H

#include "base/base.h"
#include "runtime/numeric.h"

typedef uint32_t DType;
#define DTYPE(code, bits) ((code) | (bits) << 8 | 1 << 16)
enum {
  VOID = 0,  // unknown, or no value
  BOOL = DTYPE(RX_BOOL, 8),
  I8 = DTYPE(RX_INT, 8),
  I16 = DTYPE(RX_INT, 16),
  I32 = DTYPE(RX_INT, 32),
  I64 = DTYPE(RX_INT, 64),
  U8 = DTYPE(RX_UINT, 8),
  U16 = DTYPE(RX_UINT, 16),
  U32 = DTYPE(RX_UINT, 32),
  U64 = DTYPE(RX_UINT, 64),
  F16 = DTYPE(RX_FLOAT, 16),
  BF16 = DTYPE(RX_BFLOAT, 16),
  F32 = DTYPE(RX_FLOAT, 32),
  F64 = DTYPE(RX_FLOAT, 64),
  HANDLE = DTYPE(RX_HANDLE, 64),
};

static inline int dtype_code(DType t) { return (int)(t & 255); }
static inline int dtype_bits(DType t) { return (int)(t >> 8 & 255); }
static inline int dtype_lanes(DType t) { return (int)(t >> 16); }
// Types narrower than a byte take one.
static inline int dtype_bytes(DType t) { return (dtype_bits(t) + 7) / 8 * dtype_lanes(t); }
static inline DType with_lanes(DType t, int lanes) { return (t & 0xFFFF) | (DType)lanes << 16; }
static inline DType element_of(DType t) { return t ? with_lanes(t, 1) : VOID; }
static inline bool is_bool(DType t) { return dtype_code(t) == RX_BOOL; }
static inline bool is_signed(DType t) { return t && dtype_code(t) == RX_INT; }
static inline bool is_integer(DType t) { return is_signed(t) || dtype_code(t) == RX_UINT; }
static inline bool is_byte(DType t) { return t == U8 || t == I8; }
static inline bool is_float(DType t) { return rt_is_float(dtype_code(t)); }
// Floats below 32 bits are a storage format: arithmetic on them is done in float32.
static inline bool is_narrow_float(DType t) { return is_float(t) && dtype_bits(t) < 32; }

const char *dtype_name(Ctx *c, DType t);           // "float32", "int8x4", "void"
bool parse_dtype(const char *name, DType *dtype);  // also takes "" and old spellings

#endif
