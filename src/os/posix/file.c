#include "os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "os/runtime/system.h"

#ifdef __APPLE__
#include <sys/mount.h>
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#define O_PATH O_RDONLY

static int posix_fallocate(int file, off_t start, off_t size) {
  fstore_t room = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = size};
  if (fcntl(file, F_PREALLOCATE, &room) != 0 && errno != ENOTSUP) return errno;
  return ftruncate(file, start + size) == 0 ? 0 : errno;
}
#endif

_Static_assert(OS_PATH_BYTES >= PATH_MAX, "realpath() may write PATH_MAX bytes");

// ---- Paths. ----

const char *os_base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

bool os_is_absolute(const char *path) { return *path == '/'; }

bool os_resolve(const char *path, char resolved[static OS_PATH_BYTES]) {
  return realpath(path, resolved);
}

bool os_exists(const char *path) { return access(path, F_OK) == 0; }
bool os_can_write(const char *path) { return access(path, W_OK) == 0; }

bool os_forbids_code(const char *path) {
#ifdef __APPLE__
  struct statfs mount;
  return statfs(path, &mount) == 0 && mount.f_flags & MNT_NOEXEC;
#else
  struct statvfs mount;
  return statvfs(path, &mount) == 0 && mount.f_flag & ST_NOEXEC;
#endif
}

// /dev/stdout is a link, which may lead to a regular file.
bool os_is_stream(const char *path) {
  OsFileInfo info;
  return (os_info(path, &info) && !info.is_regular) || strstr(path, "/dev/std") == path ||
         strstr(path, "/dev/fd/") == path;
}

bool os_rename(const char *from, const char *to) { return rename(from, to) == 0; }
bool os_remove_file(const char *path) { return unlink(path) == 0; }
bool os_link(const char *target, const char *path) { return symlink(target, path) == 0; }

void os_copy_permissions(const char *from, const char *to) {
  struct stat status;
  if (stat(from, &status) == 0) chmod(to, status.st_mode & 0755);
}

void os_touch(const char *path) { utimensat(AT_FDCWD, path, NULL, 0); }

// A time beyond the year 2262 wraps.
static int64_t in_nanoseconds(struct timespec time) {
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static bool describe(const struct stat *status, OsFileInfo *info) {
  *info = (OsFileInfo){.is_regular = S_ISREG(status->st_mode),
                       .is_folder = S_ISDIR(status->st_mode),
                       .device = status->st_dev,
                       .number = status->st_ino,
                       .size = status->st_size,
                       .modified = in_nanoseconds(status->st_mtim),
                       .changed = in_nanoseconds(status->st_ctim)};
  return true;
}

bool os_info(const char *path, OsFileInfo *info) {
  struct stat status;
  return stat(path, &status) == 0 && describe(&status, info);
}

bool os_link_info(const char *path, OsFileInfo *info) {
  struct stat status;
  return lstat(path, &status) == 0 && describe(&status, info);
}

// ---- Open files. ----

OsFile os_open(const char *path, OsAccess access) {
  static const int flags[] = {[OS_READ] = O_RDONLY,
                              [OS_APPEND] = O_WRONLY | O_APPEND,
                              [OS_UPDATE] = O_RDWR | O_CREAT,
                              [OS_CREATE] = O_RDWR | O_CREAT | O_EXCL};
  return open(path, flags[access] | O_CLOEXEC, 0666);
}

OsFile os_open_resolved(const char *resolved) {
  char path[OS_PATH_BYTES], *rest = NULL;
  (void)snprintf(path, sizeof path, "%s", resolved);
  int at = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
  for (char *part = strtok_r(path, "/", &rest); part && at >= 0;) {
    char *next = strtok_r(NULL, "/", &rest);
    const int access = next ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK;
    const int inner = openat(at, part, access | O_NOFOLLOW | O_CLOEXEC), error = errno;
    close(at);
    errno = error;
    at = inner;
    part = next;
  }
  return at;
}

bool os_close(OsFile file) { return file == OS_NO_FILE || close(file) == 0; }

bool os_file_info(OsFile file, OsFileInfo *info) {
  struct stat status;
  return fstat(file, &status) == 0 && describe(&status, info);
}

bool os_is_endless(OsFile file, const char *path) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISCHR(status.st_mode) && !isatty(file) &&
         strcmp(path, "/dev/null") != 0;
}

int64_t os_read(OsFile file, void *data, size_t most) {
  ssize_t got = 0;
  while ((got = read(file, data, most)) < 0 && errno == EINTR) continue;
  return got;
}

bool os_write(OsFile file, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t wrote = write(file, (const char *)data + done, size - done);
    if (wrote < 0 && errno != EINTR) return false;
    if (wrote > 0) done += wrote;
  }
  return true;
}

bool os_seek(OsFile file, int64_t offset) { return lseek(file, offset, SEEK_SET) >= 0; }

bool os_reserve(OsFile file, int64_t size) {
  errno = posix_fallocate(file, 0, size);
  return errno == 0;
}

void os_lock(OsFile file, bool exclusive) {
  while (flock(file, exclusive ? LOCK_EX : LOCK_SH) != 0 && errno == EINTR) continue;
}

bool os_try_lock(OsFile file) {
  return flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}
void os_unlock(OsFile file) { flock(file, LOCK_UN); }

// ---- Mappings. ----

static void *map(OsFile file, size_t size, int protection, int flags) {
  void *data = mmap(NULL, size, protection, flags, file, 0);
  return data == MAP_FAILED ? NULL : data;
}

const void *os_map(OsFile file, size_t size) { return map(file, size, PROT_READ, MAP_PRIVATE); }

void *os_map_for_writing(OsFile file, size_t size) {
  void *data = map(file, size, PROT_READ | PROT_WRITE, MAP_SHARED);
  if (data) rt_prefer_huge_pages(data, size);  // so that it can be mapped in huge pages later
  return data;
}

void *os_map_zeros(size_t size) {
  return map(OS_NO_FILE, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
}

void os_forget_pages(const void *data, size_t size) { madvise((void *)data, size, MADV_DONTNEED); }

void os_unmap(const void *data, size_t size) { munmap((void *)data, size); }

// ---- Folders. ----

bool os_make_folders(char *path) {
  for (char *end = path; *end;) {
    end += 1 + strcspn(end + 1, "/");
    const char after = *end;
    *end = '\0';
    if (mkdir(path, 0777) != 0 && errno != EEXIST) return false;
    *end = after;
  }
  // What was there already may be a file, or closed to us.
  OsFileInfo info;
  if (!os_info(path, &info)) return false;
  errno = ENOTDIR;
  return info.is_folder && access(path, X_OK) == 0;
}

bool os_make_unique_folder(char *pattern) { return mkdtemp(pattern); }

static void remove_folder_in(int parent, const char *name) {
  const int inner = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR *folder = inner < 0 ? NULL : fdopendir(inner);
  if (!folder) {
    os_close(inner);
    return;
  }
  for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
    const bool own = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    if (own && unlinkat(inner, entry->d_name, 0) != 0) remove_folder_in(inner, entry->d_name);
  }
  closedir(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void os_remove_folder(const char *path) { remove_folder_in(AT_FDCWD, path); }

const char *os_temporary_root(void) {
  const char *root = getenv("TMPDIR");
  return root && *root ? root : "/tmp";
}

bool os_cache_root(char path[static OS_PATH_BYTES]) {
  const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (xdg && *xdg) return snprintf(path, OS_PATH_BYTES, "%s", xdg) < OS_PATH_BYTES;
  return home && *home && snprintf(path, OS_PATH_BYTES, "%s/.cache", home) < OS_PATH_BYTES;
}

OsFolder *os_open_folder(const char *path) { return (OsFolder *)opendir(path); }

const char *os_next_name(OsFolder *folder) {
  const struct dirent *entry = readdir((DIR *)folder);
  return entry ? entry->d_name : NULL;
}

void os_close_folder(OsFolder *folder) { closedir((DIR *)folder); }
