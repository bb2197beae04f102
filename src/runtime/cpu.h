// What this processor can do, for a model that is being loaded and for the target "native".
#ifndef RELAXC_RUNTIME_CPU_H
#define RELAXC_RUNTIME_CPU_H

#include "runtime/kernel.h"

#if defined(__x86_64__)
#define RT_ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define RT_ARCHITECTURE "aarch64"
#else
#define RT_ARCHITECTURE ""
#endif

// The first of these words that names a feature which the processor lacks; NULL if there is none.
RT_API const char *rt_missing_feature(const char *features);

#endif
