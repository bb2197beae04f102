// NumPy's .npz files, which are zip archives of .npy files.
#ifndef RELAXC_FORMATS_NPZ_H
#define RELAXC_FORMATS_NPZ_H

#include "base/file.h"
#include "formats/safetensors.h"

bool looks_like_zip(Mapping file);
// In the archive's order, and named without ".npy". The result lives as long as the context.
Arrays read_npz(Ctx *c, const char *path, Mapping file);

#endif
