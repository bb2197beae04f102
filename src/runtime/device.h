// What device.c and the drivers share. A device runs what it is given in order, and may do so
// later.
#ifndef RELAXC_RUNTIME_DEVICE_H
#define RELAXC_RUNTIME_DEVICE_H

#include "runtime/instance.h"

// Device memory. Its addresses never coincide with the host's, and the host only adds to them.
typedef struct rt_buffer {
  rx_owner owner;
  _Atomic int state;
  uint32_t last_used;
  int64_t size;
  char *address;
  void *handle;  // the driver's
  const rt_driver *driver;
  struct rt_buffer *next;
} rt_buffer;

// What all the instances of a model share on a device: the compiled kernels and the weights.
typedef struct rt_resident {
  const rt_device_program *program;
  void *state;         // the driver's
  rt_buffer *weights;  // a list, as program->weight_ends cuts them
  int users;
  struct rt_resident *next;
} rt_resident;

struct rt_device {
  const rt_device_program *program;
  const rt_driver *driver;
  void *state;  // the driver's
  rx_device place;
  rt_resident *resident;
  rt_buffer *buffers, *status, *scratch[RT_SCRATCH_SLOTS];
  uint32_t calls;
  bool busy;  // whether something may still be running
};

typedef enum { RT_UPLOAD, RT_DOWNLOAD, RT_WITHIN } rt_way;

struct rt_driver {
  int32_t type;
  size_t resident_bytes, state_bytes;
  int32_t largest_grid[6];  // in the order of rt_grid.sizes
  int64_t (*largest_block)(const rt_device *device, int entry);
  int (*load)(rt_thread *t, rt_resident *resident);
  void (*unload)(rt_resident *resident);  // also after a failed load
  int (*open)(rt_thread *t, rt_device *device);
  void (*close)(rt_device *device);                        // also after a failed open
  bool (*allocate)(rt_device *device, rt_buffer *buffer);  // sets the address and the handle
  void (*free)(rt_buffer *buffer);                         // on any thread, and also after close
  // The host's side of a copy is done with when it returns.
  int (*copy)(rt_thread *t, rt_device *device, void *to, const void *from, size_t size, rt_way way);
  int (*launch)(rt_thread *t, rt_device *device, const rt_grid *grid, rt_word *words);
  int (*finish)(rt_thread *t, rt_device *device);
  // Or NULL. Multiplies dense, row-major matrices.
  int (*multiply)(rt_thread *t, rt_device *device, const rt_product *product);
};

#endif
