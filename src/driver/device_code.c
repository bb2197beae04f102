// What each device's driver is given: source for OpenCL, and for CUDA what nvcc makes of it.
#include <ctype.h>

#include "driver/build.h"

const char *device_source(Ctx *c, const DeviceCode *device) {
  CFile file = {.c = c};
  add_device(&file, device);
  return text_of(&file.text);
}

// Machine code for each architecture, and PTX of the last, which later GPUs can translate.
static void push_architectures(Ctx *c, Words *command, const char *list) {
  for (const char *at = list;; at++) {
    const int length = (int)strcspn(at, ",");
    bool plain = length > 3 && starts_with(at, "sm_");
    for (int i = 3; plain && i < length; i++) plain = isalnum((unsigned char)at[i]);
    if (!plain) fail(c, "--cuda-arch takes a list such as sm_80,sm_90, not '%s'", list);
    const char *number = format(c, "%.*s", length - 3, at + 3);
    at += length;
    PUSH(c, command, format(c, "-gencode=arch=compute_%s,code=sm_%s", number, number));
    if (*at) continue;
    PUSH(c, command, format(c, "-gencode=arch=compute_%s,code=compute_%s", number, number));
    return;
  }
}

const char *nvcc_command(void) { return environment("NVCC") ? environment("NVCC") : "nvcc"; }

static Bytes compile_cuda(Build *b, const DeviceCode *device) {
  Ctx *c = b->c;
  const char *stem = format(c, "%s/cuda%d", b->work, device->id),
             *output = format(c, "%s.fatbin", stem);
  Words command = {0};
  push_words(c, &command, nvcc_command());
  push_words(c, &command, "-fatbin -w -std=c++17 --threads 0");
  push_architectures(c, &command, b->options->value[OPTION_CUDA_ARCH]);
  PUSH(c, &command, "-o");
  PUSH(c, &command, output);
  PUSH(c, &command, format(c, "%s.cu", stem));
  write_text(c, command.at[command.n - 1], device_source(c, device));
  const char *mend =
      "Building for CUDA needs the CUDA toolkit. Put its nvcc on the PATH, or name it with $NVCC.";
  finish_job(c, start_job(c, &command, output, format(c, "%s.log", stem), mend));
  const Mapping binary = map_file_briefly(c, output);
  return (Bytes){binary.data, binary.size};
}

void compile_for_devices(Build *b) {
  for (int i = 0; i < b->program.devices.n; i++) {
    DeviceCode *device = b->program.devices.at[i];
    if (!has_system(b)) fail(b->c, "a model without a heap or an OS cannot use %s", device->name);
    const char *source = same(device->kind, "cuda") ? "" : device_source(b->c, device);
    device->code =
        *source || !device->entries.n ? (Bytes){source, strlen(source)} : compile_cuda(b, device);
  }
}
