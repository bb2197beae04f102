// How the files of a built model see each other's functions.
#ifndef RELAXC_OS_RUNTIME_LINKAGE_H
#define RELAXC_OS_RUNTIME_LINKAGE_H

// A model that is compiled as one file defines this as `static`.
#ifndef RT_API
#define RT_API __attribute__((visibility("hidden")))
#endif

#endif
