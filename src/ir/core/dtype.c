#include "ir/core/dtype.h"

#include <stdlib.h>

// A type prints under the first of its names.
static const struct {
  const char *name;
  DType dtype;
} names[] = {
    {"void", VOID},
    {"", VOID},
    {"bool", BOOL},
    {"uint1", BOOL},
    {"int8", I8},
    {"int16", I16},
    {"int32", I32},
    {"int64", I64},
    {"uint8", U8},
    {"uint16", U16},
    {"uint32", U32},
    {"uint64", U64},
    {"int4", DTYPE(RX_INT, 4)},
    {"uint4", DTYPE(RX_UINT, 4)},
    {"int2", DTYPE(RX_INT, 2)},
    {"uint2", DTYPE(RX_UINT, 2)},
    {"float16", F16},
    {"bfloat16", BF16},
    {"float32", F32},
    {"float64", F64},
    {"handle", HANDLE},
    {"float8_e4m3fn", DTYPE(RX_FLOAT8_E4M3FN, 8)},
    {"e4m3_float8", DTYPE(RX_FLOAT8_E4M3FN, 8)},
    {"float8_e4m3fnuz", DTYPE(RX_FLOAT8_E4M3FNUZ, 8)},
    {"float8_e5m2", DTYPE(RX_FLOAT8_E5M2, 8)},
    {"e5m2_float8", DTYPE(RX_FLOAT8_E5M2, 8)},
    {"float8_e5m2fnuz", DTYPE(RX_FLOAT8_E5M2FNUZ, 8)},
    {"float8_e8m0fnu", DTYPE(RX_FLOAT8_E8M0FNU, 8)},
    {"float4_e2m1fn", DTYPE(RX_FLOAT4_E2M1FN, 4)},
};
enum { MAX_LANES = 64 };

const char *dtype_name(Ctx *c, DType t) {
  for (int i = 0; i < COUNT(names); i++)
    if (names[i].dtype == element_of(t))
      return dtype_lanes(t) > 1 ? format(c, "%sx%d", names[i].name, dtype_lanes(t)) : names[i].name;
  return format(c, "dtype(code %d, %d bits)", dtype_code(t), dtype_bits(t));
}

bool parse_dtype(const char *name, DType *dtype) {
  for (int i = 0; i < COUNT(names); i++) {
    if (!starts_with(name, names[i].name)) continue;
    const char *rest = name + strlen(names[i].name);
    *dtype = names[i].dtype;
    if (!*rest) return true;
    if (!*dtype || rest[0] != 'x' || rest[1] < '1' || rest[1] > '9') continue;
    char *end = NULL;
    const long lanes = strtol(rest + 1, &end, 10);
    *dtype = with_lanes(*dtype, (int)MIN(lanes, MAX_LANES));
    if (!*end && lanes <= MAX_LANES) return true;
  }
  return false;
}
