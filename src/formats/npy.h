// NumPy's .npy files.
#ifndef RELAXC_FORMATS_NPY_H
#define RELAXC_FORMATS_NPY_H

#include "base/file.h"
#include "formats/array.h"

// The result lives as long as the context. Takes either byte order, and Fortran order.
Array read_npy(Ctx *c, const char *path);
Array parse_npy(Ctx *c, const char *path, Mapping file);  // may borrow from `file`
// Floats that NumPy lacks, such as bfloat16, are written as float32.
void write_npy(Ctx *c, const char *path, const Array *array);

#endif
