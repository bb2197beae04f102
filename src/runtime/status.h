// How a device's kernels report an error. Both the host and the device compile this.
#ifndef RELAXC_RUNTIME_STATUS_H
#define RELAXC_RUNTIME_STATUS_H

typedef struct {
  int32_t failed;    // 0, or the number of a message, from 1
  int32_t at_index;  // whether the message is only a place, and these two tell the rest:
  int64_t index, size;
} rt_status;

#endif
