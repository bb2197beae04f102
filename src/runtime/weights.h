// The weights image: a header of RT_WEIGHTS_HEADER_BYTES, then the weights. It is linked into a
// model (aligned to at least 64 bytes) or kept in a file, which is mapped. Numbers are
// little-endian.
#ifndef RELAXC_RUNTIME_WEIGHTS_H
#define RELAXC_RUNTIME_WEIGHTS_H

#include <stdint.h>

#define RT_WEIGHTS_MAGIC "RXWEIGHT"
enum { RT_WEIGHTS_VERSION = 1, RT_WEIGHTS_HEADER_BYTES = 4096 };

// The rest of the header is zero.
typedef struct {
  char magic[8];  // RT_WEIGHTS_MAGIC, without its NUL
  uint64_t version;
  uint64_t size;         // of the weights alone; equals rx_model.weight_bytes
  uint64_t identity[2];  // chosen by the build; equals rt_program.weights_identity
} rt_weights_header;

#endif
