// 128-bit fingerprints, for cache keys and for matching a library with its weights. They guard
// against accidents, not against forgery.
#ifndef RELAXC_DRIVER_DIGEST_H
#define RELAXC_DRIVER_DIGEST_H

#include "ir/op/op.h"

typedef struct {
  uint64_t word[2];
} Digest;  // zero is the empty one

void digest_bytes(Digest *digest, const void *data, size_t size);
void digest_text(Digest *digest, const char *text);
// Together, all that can reach generated code.
typedef struct {
  Digest contents;  // names, source positions and every constant's bytes
  Digest files;     // the names of the files that the positions are in, without their folders
} ModuleDigest;
ModuleDigest digest_module(Ctx *c, Ref module);
const char *digest_hex(Ctx *c, Digest digest);
enum { DIGEST_DIGITS = 32 };

#endif
