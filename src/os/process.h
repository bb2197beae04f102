// This process, the libraries that it loads and the programs that it starts. What a built model
// needs too (the steady clock, threads and huge pages) is in os/runtime/system.h.
#ifndef RELAXC_OS_PROCESS_H
#define RELAXC_OS_PROCESS_H

#include <stdio.h>

#include "os/file.h"

// ---- This process. ----

typedef int64_t OsProcess;  // never 0
OsProcess os_this_process(void);
int64_t os_calendar_time(void);  // in nanoseconds since 1970
int64_t os_peak_memory(void);    // in bytes; 0 if that cannot be told
void os_reset_peak_memory(void);
bool os_is_terminal(FILE *stream);  // one that can take colours and erase a line
// `handler` gets the first of each signal that asks a program to stop, unless that is being
// ignored. NULL lets them stop it again.
void os_catch_interrupts(void (*handler)(int));

// The "C" locale, for one thread at a time. The program around us may have set one whose decimal
// mark is a comma.
typedef struct OsLocale OsLocale;
OsLocale *os_new_c_locale(void);            // NULL when out of memory
OsLocale *os_use_locale(OsLocale *locale);  // gives the thread's previous one
void os_free_locale(OsLocale *locale);      // NULL too

// ---- Libraries. ----

// Runs the library's code. `path` is resolved, and `version` changes whenever the file does.
// On failure gives NULL, and sets *error to text that lasts until the next call.
void *os_load_library(const char *path, uint64_t version, const char **error);
void *os_find_symbol(void *library, const char *name);
void os_unload_library(void *library);

// ---- Other programs. ----

// Where os_start() would find the program.
bool os_find_program(const char *name, char path[static OS_PATH_BYTES]);
// `command` ends with NULL. `variable` is a NAME=value to add to its environment, or NULL. The
// program reads `input`, or nothing for NULL. It writes to the file `log`, or for NULL where we do.
// On failure gives 0 and sets errno.
OsProcess os_start(const char *const *command, const char *variable, FILE *input, const char *log);

typedef struct {
  int status, signal;  // both 0 for success, or if the program around us discards such news
} OsExit;
OsExit os_wait(OsProcess process);

#endif
