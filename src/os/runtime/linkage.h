// How the files of a built model see each other's functions.
#ifndef RELAXC_OS_RUNTIME_LINKAGE_H
#define RELAXC_OS_RUNTIME_LINKAGE_H

// RT_SHARED is defined in a shared library.
#ifndef _WIN32
#define RT_HIDDEN __attribute__((visibility("hidden")))
#define RT_EXPORT __attribute__((visibility("default")))
#elif defined(RT_SHARED)
#define RT_HIDDEN
#define RT_EXPORT __declspec(dllexport)
#else
#define RT_HIDDEN
#define RT_EXPORT
#endif

// A model that is compiled as one file defines this as `static`.
#ifndef RT_API
#define RT_API RT_HIDDEN
#endif

#endif
