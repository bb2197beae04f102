#include "os/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#include <sys/resource.h>
#include <xlocale.h>
#define environ (*_NSGetEnviron())
#endif

// ---- This process. ----

OsProcess os_this_process(void) { return getpid(); }

int64_t os_calendar_time(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_REALTIME, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t os_peak_memory(void) {
#ifdef __APPLE__
  struct rusage usage;
  return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : 0;
#else
  char line[256];
  int64_t kilobytes = 0;
  FILE *file = fopen("/proc/self/status", "re");
  while (file && fgets(line, sizeof line, file))
    if (strncmp(line, "VmHWM:", 6) == 0) kilobytes = strtoll(line + 6, NULL, 10);
  if (file) (void)fclose(file);
  return kilobytes * 1024;
#endif
}

void os_reset_peak_memory(void) {
  FILE *file = fopen("/proc/self/clear_refs", "we");
  if (!file) return;
  (void)fputs("5", file);
  (void)fclose(file);
}

bool os_is_terminal(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && kind && strcmp(kind, "dumb") != 0;
}

void os_catch_interrupts(void (*handler)(int)) {
  static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
  const struct sigaction action = {.sa_handler = handler ? handler : SIG_DFL,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
    struct sigaction old;
    if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
      sigaction(signals[i], &action, NULL);
  }
}

OsLocale *os_new_c_locale(void) { return (OsLocale *)newlocale(LC_ALL_MASK, "C", (locale_t)0); }
OsLocale *os_use_locale(OsLocale *locale) { return (OsLocale *)uselocale((locale_t)locale); }

void os_free_locale(OsLocale *locale) {
  if (locale) freelocale((locale_t)locale);
}

// ---- Libraries. ----

// dlopen gives back whatever it once loaded by the same name, even if that file has been replaced.
// A spelling of the path that depends on the version, such as /lib/.//././/a.so, gets the right
// one.
void *os_load_library(const char *path, uint64_t version, const char **error) {
  enum { VERSION_BITS = 40 };
  char detour[2 * VERSION_BITS + 1] = {0}, spelling[OS_PATH_BYTES + sizeof detour];
  void *earlier = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (earlier) dlclose(earlier);
  for (int bit = 0, length = 0; earlier && bit < VERSION_BITS; bit++) {
    if (version >> (63 - bit) & 1) detour[length++] = '.';
    detour[length++] = '/';
  }
  const char *name = os_base_name(path);
  (void)snprintf(spelling, sizeof spelling, "%.*s%s%s", (int)(name - path), path, detour, name);
  void *library = dlopen(spelling, RTLD_NOW | RTLD_LOCAL);
  if (!library) *error = dlerror();
  return library;
}

void *os_find_symbol(void *library, const char *name) { return dlsym(library, name); }
void os_unload_library(void *library) { dlclose(library); }

// ---- Other programs. ----

bool os_find_program(const char *name, char path[static OS_PATH_BYTES]) {
  if (strchr(name, '/'))
    return snprintf(path, OS_PATH_BYTES, "%s", name) < OS_PATH_BYTES && access(path, X_OK) == 0;
  const char *folders = getenv("PATH");
  for (const char *at = folders && *folders ? folders : "/bin:/usr/bin"; *at;) {
    const int length = (int)strcspn(at, ":");
    const int needed =
        snprintf(path, OS_PATH_BYTES, "%.*s%s%s", length, at, length ? "/" : "", name);
    if (needed < OS_PATH_BYTES && access(path, X_OK) == 0) return true;
    at += length + (at[length] == ':');
  }
  return false;
}

// Gives an error's number, or 0.
static int redirect(posix_spawn_file_actions_t *files, FILE *input, const char *log) {
  int error = input
                  ? posix_spawn_file_actions_adddup2(files, fileno(input), STDIN_FILENO)
                  : posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (error || !log) return error;
  error = posix_spawn_file_actions_addopen(files, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0666);
  return error ? error : posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, STDERR_FILENO);
}

// Ours, and one more. The caller frees it.
static const char **environment_with(const char *variable) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  const char **all = (const char **)calloc(count + 2, sizeof *all);
  if (!all) return NULL;
  for (size_t i = 0; i < count; i++) all[i] = environ[i];
  all[count] = variable;
  return all;
}

OsProcess os_start(const char *const *command, const char *variable, FILE *input, const char *log) {
  posix_spawn_file_actions_t files;
  errno = posix_spawn_file_actions_init(&files);
  if (errno) return 0;
  pid_t pid = 0;
  const char **variables = environment_with(variable);
  int error = variables ? redirect(&files, input, log) : ENOMEM;
  if (!error)
    error = posix_spawnp(&pid, command[0], &files, NULL, (char *const *)command,
                         (char *const *)variables);
  free((void *)variables);
  posix_spawn_file_actions_destroy(&files);
  errno = error;
  return error ? 0 : pid;
}

OsExit os_wait(OsProcess process) {
  int status = 0;
  while (waitpid((pid_t)process, &status, 0) < 0 && errno == EINTR) continue;
  return WIFSIGNALED(status) ? (OsExit){.signal = WTERMSIG(status)}
                             : (OsExit){.status = WEXITSTATUS(status)};
}
