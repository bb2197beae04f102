#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// A smaller file is copied, so that a module does not change when its file is rewritten in place.
enum { SMALLEST_MAPPED = 1 << 20 };

static _Noreturn void fail_on(Ctx *c, const char *action, const char *path) {
  fail(c, "cannot %s '%s': %s", action, path, strerror(errno));
}

static void close_file(void *fd) {
  if (*(int *)fd >= 0) close(*(int *)fd);
  *(int *)fd = -1;
}

static void unmap(void *mapping) {
  munmap((void *)((Mapping *)mapping)->data, ((Mapping *)mapping)->size);
}

static const char *stamp_of(Ctx *c, const struct stat *info) {
  if (!S_ISREG(info->st_mode)) return NULL;
  return format(c, "%llx:%llx:%lld:%lld.%09ld:%lld.%09ld", (unsigned long long)info->st_dev,
                (unsigned long long)info->st_ino, (long long)info->st_size,
                (long long)info->st_mtim.tv_sec, info->st_mtim.tv_nsec,
                (long long)info->st_ctim.tv_sec, info->st_ctim.tv_nsec);
}

const char *file_stamp(Ctx *c, const char *path) {
  struct stat info;
  return stat(path, &info) == 0 ? stamp_of(c, &info) : NULL;
}

// File times are coarse, so a file written just now could change again and keep its stamp.
static bool is_settled(const struct stat *info) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const double age = (double)(now.tv_sec - info->st_ctim.tv_sec) +
                     (double)(now.tv_nsec - info->st_ctim.tv_nsec) * 1e-9;
  return age > (info->st_ctim.tv_nsec ? 0.02 : 2.0);
}

void watch_file(Ctx *c, const char *path, const struct stat *info) {
  const char *stamp = is_settled(info) ? stamp_of(c, info) : NULL;
  const char *pair[] = {copy_kept(c, path, strlen(path)),
                        stamp ? copy_kept(c, stamp, strlen(stamp)) : ""};
  for (int i = 0; i < 2; i++) PUSH_IN(c, &c->inputs, pair[i], true);
}

static Mapping read_to_end(Ctx *c, int fd, const char *path, bool kept) {
  Text text = {0};
  char piece[16384];
  for (ssize_t got = 0; (got = read(fd, piece, sizeof piece)) != 0;) {
    if (got < 0 && errno != EINTR) fail_on(c, "read", path);
    if (got > 0) put_bytes(c, &text, piece, got);
  }
  return (Mapping){kept ? copy_kept(c, text_of(&text), text.n) : text_of(&text), text.n};
}

// Cleanups outlive scratch memory that a pass releases, so what they need is in kept memory.
static Mapping open_mapping(Ctx *c, const char *path, bool kept) {
  int *fd = alloc_kept(c, 1, sizeof *fd);
  Mapping *mapping = alloc_kept(c, 1, sizeof *mapping);
  *fd = open(path, O_RDONLY | O_CLOEXEC);
  if (*fd < 0) fail_on(c, "read", path);
  defer(c, close_file, fd);
  struct stat info;
  if (fstat(*fd, &info) != 0) fail_on(c, "read", path);
  if (S_ISCHR(info.st_mode) && !isatty(*fd) && !same(path, "/dev/null"))
    fail(c, "cannot read '%s': it is a device", path);
  if (kept) watch_file(c, path, &info);
  if (S_ISREG(info.st_mode) && info.st_size >= SMALLEST_MAPPED) {
    *mapping = (Mapping){mmap(NULL, info.st_size, PROT_READ, MAP_PRIVATE, *fd, 0), info.st_size};
    if (mapping->data == MAP_FAILED) fail_on(c, "map", path);
    (kept ? own : defer)(c, unmap, mapping);
  } else {
    *mapping = read_to_end(c, *fd, path, kept);
  }
  close_file(fd);
  return *mapping;
}

Mapping map_file(Ctx *c, const char *path) { return open_mapping(c, path, true); }
Mapping map_file_briefly(Ctx *c, const char *path) { return open_mapping(c, path, false); }

static void discard_output(void *arg) {
  Output *out = arg;
  close_file(&out->fd);
  if (out->draft) unlink(out->draft);
}

Output *begin_output(Ctx *c, const char *path) {
  Output *out = alloc_kept(c, 1, sizeof *out);
  *out = (Output){copy_kept(c, path, strlen(path)), NULL, -1};
  defer(c, discard_output, out);
  struct stat info;
  // Renaming would replace a link such as /dev/stdout, and not what it leads to.
  if ((stat(path, &info) == 0 && !S_ISREG(info.st_mode)) || starts_with(path, "/dev/std") ||
      starts_with(path, "/dev/fd/")) {
    out->fd = open(path, O_WRONLY | O_CLOEXEC | O_APPEND);
    if (out->fd < 0) fail_on(c, "write", path);
    return out;
  }
  for (int attempt = 0; out->fd < 0; attempt++) {
    const char *name = format(c, "%s/.relaxc-%ld-%d", folder_of(c, path), (long)getpid(), attempt);
    char *draft = copy_kept(c, name, strlen(name));
    out->fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (out->fd >= 0) out->draft = draft;
    if (out->fd < 0 && errno != EEXIST) fail_on(c, "write", path);
  }
  return out;
}

void write_output(Ctx *c, Output *out, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t wrote = write(out->fd, (const char *)data + done, size - done);
    if (wrote < 0 && errno != EINTR) fail_on(c, "write", out->path);
    if (wrote > 0) done += wrote;
  }
}

typedef struct Group {
  const char *folder;
  VEC(Output *) waiting;
} Group;

static void give_name(Ctx *c, Output *out) {
  if (out->draft && rename(out->draft, out->path) != 0) fail_on(c, "write", out->path);
  out->draft = NULL;
}

void commit_output(Ctx *c, Output *out) {
  const int fd = out->fd;
  out->fd = -1;
  if (close(fd) != 0) fail_on(c, "write", out->path);
  if (c->group && same(folder_of(c, out->path), c->group->folder))
    PUSH_IN(c, &c->group->waiting, out, true);
  else
    give_name(c, out);
}

static void forget_group(void *c) { ((Ctx *)c)->group = NULL; }

void begin_group(Ctx *c, const char *folder) {
  defer(c, forget_group, c);
  c->group = NEW(c, Group, 1);
  c->group->folder = folder;
}

void end_group(Ctx *c) {
  for (int i = 0; i < c->group->waiting.n; i++) give_name(c, c->group->waiting.at[i]);
  c->group = NULL;
}

void write_file(Ctx *c, const char *path, const void *data, size_t size) {
  Output *out = begin_output(c, path);
  write_output(c, out, data, size);
  commit_output(c, out);
}

void write_text(Ctx *c, const char *path, const char *text) {
  write_file(c, path, text, strlen(text));
}

void copy_file(Ctx *c, const char *from, const char *to) {
  const Mapping contents = map_file_briefly(c, from);
  write_file(c, to, contents.data, contents.size);
}

bool file_exists(const char *path) { return access(path, F_OK) == 0; }

void make_folders(Ctx *c, const char *path) {
  char *partial = (char *)format(c, "%s/", path);
  for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(partial, 0777) != 0 && errno != EEXIST) fail_on(c, "make the folder", partial);
    *slash = '/';
  }
  if (access(partial, X_OK) != 0) fail_on(c, "use the folder", path);
}

void remove_folder(const char *path) {
  DIR *folder = opendir(path);
  if (!folder) return;
  for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
    unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
  rmdir(path);
}

static void remove_temporary(void *path) { remove_folder(path); }

const char *temporary_folder(Ctx *c, const char *parent) {
  if (!parent) parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = "/tmp";
  const char *pattern = format(c, "%s/relaxc-tmp-XXXXXX", parent);
  char *path = copy_kept(c, pattern, strlen(pattern));
  if (!mkdtemp(path)) fail_on(c, "make a folder in", parent);
  defer(c, remove_temporary, path);
  return path;
}

const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *folder_of(Ctx *c, const char *path) {
  const int length = (int)(base_name(path) - path);
  return length == 0 ? "." : format(c, "%.*s", MAX(length - 1, 1), path);
}

const char *with_extension(Ctx *c, const char *path, const char *extension) {
  const char *name = base_name(path), *dot = strrchr(name, '.');
  const size_t stem = dot && dot > name ? (size_t)(dot - path) : strlen(path);
  return format(c, "%.*s%s", (int)stem, path, extension);
}
