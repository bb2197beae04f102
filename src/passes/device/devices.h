// Which device does what. A device's name is its kind and number, as in "opencl:0".
#ifndef RELAXC_PASSES_DEVICE_DEVICES_H
#define RELAXC_PASSES_DEVICE_DEVICES_H

#include "ir/tir/threads.h"

const char *vdevice_kind(Ref vdevice);
// The device of the first type within `e` that names one, or else `fallback`. NULL is the CPU.
const char *device_for(Ctx *c, Ref e, const char *fallback);

#endif
