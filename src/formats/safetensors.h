// safetensors files.
#ifndef RELAXC_FORMATS_SAFETENSORS_H
#define RELAXC_FORMATS_SAFETENSORS_H

#include "formats/array.h"

typedef VEC(Array) Arrays;

// In the order of their data. The result lives as long as the context; the data is mapped.
Arrays read_safetensors(Ctx *c, const char *path);
void write_safetensors(Ctx *c, const char *path, int n, const Array *arrays);

// A JSON string, with its quotes, that holds `text`.
const char *json_string(Ctx *c, const char *text);

#endif
