#include "ir/core/dtype.h"

#include <stdlib.h>

// A type prints under the first of its names.
#define AS_NAME(name, code, bits, ...) {name, DTYPE(code, bits)},
static const struct {
  const char *name;
  DType dtype;
} names[] = {
    RT_ELEMENT_TYPES(AS_NAME)  // and then what no tensor holds, and TVM's other spellings
    {"handle", HANDLE},
    {"void", VOID},
    {"", VOID},
    {"uint1", BOOL},
    {"e4m3_float8", DTYPE(RX_FLOAT8_E4M3FN, 8)},
    {"e5m2_float8", DTYPE(RX_FLOAT8_E5M2, 8)},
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
