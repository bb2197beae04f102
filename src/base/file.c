#include "base/file.h"

#include <errno.h>

#include "os/process.h"

// A smaller file is copied, so that a module does not change when its file is rewritten in place.
enum { SMALLEST_MAPPED = 1 << 20 };

static _Noreturn void fail_on(Ctx *c, const char *action, const char *path) {
  fail(c, "cannot %s '%s': %s", action, path, strerror(errno));
}

static void close_file(void *file) {
  os_close(*(OsFile *)file);
  *(OsFile *)file = OS_NO_FILE;
}

void unmap(void *mapping) { os_unmap(((Mapping *)mapping)->data, ((Mapping *)mapping)->size); }

static const char *stamp_of(Ctx *c, const OsFileInfo *info) {
  if (!info->is_regular) return NULL;
  return format(c, "%llx:%llx:%lld:%lld:%lld", (unsigned long long)info->device,
                (unsigned long long)info->number, (long long)info->size, (long long)info->modified,
                (long long)info->changed);
}

const char *file_stamp(Ctx *c, const char *path) {
  OsFileInfo info;
  return os_info(path, &info) ? stamp_of(c, &info) : NULL;
}

// File times are coarse, so a file written just now could change again and keep its stamp.
static bool is_settled(const OsFileInfo *info) {
  const bool whole_seconds = info->changed % 1000000000 == 0;
  const double age = ((double)os_calendar_time() - (double)info->changed) * 1e-9;
  return age > (whole_seconds ? 2.0 : 0.02);
}

static void watch_file(Ctx *c, const char *path, const OsFileInfo *info) {
  const char *stamp = is_settled(info) ? stamp_of(c, info) : NULL;
  const char *pair[] = {kept_text(c, path), stamp ? kept_text(c, stamp) : ""};
  for (int i = 0; i < 2; i++) PUSH_IN(c, &c->inputs, pair[i], true);
}

static Mapping read_to_end(Ctx *c, OsFile file, const char *path, bool kept) {
  Text text = {0};
  char piece[16384];
  for (int64_t got = 0; (got = os_read(file, piece, sizeof piece)) != 0;) {
    if (got < 0) fail_on(c, "read", path);
    put_bytes(c, &text, piece, got);
  }
  return (Mapping){kept ? copy_collected(c, text_of(&text), text.n) : text_of(&text), text.n};
}

// Cleanups outlive scratch memory that a pass releases, so what they need is in kept memory.
static Mapping open_mapping(Ctx *c, const char *path, bool kept) {
  OsFile *file = alloc_kept(c, 1, sizeof *file);
  Mapping *mapping = alloc_kept(c, 1, sizeof *mapping);
  *file = os_open(path, OS_READ);
  if (*file == OS_NO_FILE) fail_on(c, "read", path);
  defer(c, close_file, file);
  OsFileInfo info;
  if (!os_file_info(*file, &info)) fail_on(c, "read", path);
  if (!info.is_regular && os_is_endless(*file, path))
    fail(c, "cannot read '%s': it is a device", path);
  if (kept) watch_file(c, path, &info);
  if (info.is_regular && info.size >= SMALLEST_MAPPED) {
    *mapping = (Mapping){os_map(*file, info.size), info.size};
    if (!mapping->data) fail_on(c, "map", path);
    if (kept)
      adopt_memory(c, mapping->data, mapping->size, os_unmap);
    else
      defer(c, unmap, mapping);
  } else {
    *mapping = read_to_end(c, *file, path, kept);
  }
  close_file(file);
  return *mapping;
}

Mapping map_file(Ctx *c, const char *path) { return open_mapping(c, path, true); }
Mapping map_file_briefly(Ctx *c, const char *path) { return open_mapping(c, path, false); }

static const char *map_regular_file(OsFile file, OsFileInfo *info, Mapping *mapping) {
  if (file == OS_NO_FILE || !os_file_info(file, info)) return strerror(errno);
  if (!info->is_regular) return "it is not a regular file";
  *mapping = (Mapping){info->size ? os_map(file, info->size) : "", info->size};
  return mapping->data ? NULL : strerror(errno);
}

const char *map_resolved_file(Ctx *c, const char *path, const char *resolved, Mapping *contents) {
  Mapping *mapping = alloc_kept(c, 1, sizeof *mapping);
  OsFileInfo info = {0};
  const OsFile file = os_open_resolved(resolved);
  const char *problem = map_regular_file(file, &info, mapping);
  os_close(file);
  if (problem) return problem;
  if (mapping->size) adopt_memory(c, mapping->data, mapping->size, os_unmap);
  watch_file(c, path, &info);
  *contents = *mapping;
  return NULL;
}

static void discard_output(void *arg) {
  Output *out = arg;
  close_file(&out->file);
  if (out->draft) os_remove_file(out->draft);
}

Output *begin_output(Ctx *c, const char *path) {
  Output *out = alloc_kept(c, 1, sizeof *out);
  *out = (Output){kept_text(c, path), NULL, OS_NO_FILE};
  defer(c, discard_output, out);
  if (os_is_stream(path)) {
    out->file = os_open(path, OS_APPEND);
    if (out->file == OS_NO_FILE) fail_on(c, "write", path);
    return out;
  }
  for (int attempt = 0; !out->draft; attempt++) {
    const char *name =
        format(c, "%s/.relaxc-%lld-%d", folder_of(c, path), (long long)os_this_process(), attempt);
    char *draft = kept_text(c, name);
    out->file = os_open(draft, OS_CREATE);
    if (out->file != OS_NO_FILE) out->draft = draft;
    if (!out->draft && errno != EEXIST) fail_on(c, "write", path);
  }
  return out;
}

void write_output(Ctx *c, Output *out, const void *data, size_t size) {
  if (!os_write(out->file, data, size)) fail_on(c, "write", out->path);
}

typedef struct Group {
  const char *folder;
  VEC(Output *) waiting;
} Group;

static void give_name(Ctx *c, Output *out) {
  if (out->draft && !os_rename(out->draft, out->path)) fail_on(c, "write", out->path);
  out->draft = NULL;
}

void commit_output(Ctx *c, Output *out) {
  const OsFile file = out->file;
  out->file = OS_NO_FILE;
  if (!os_close(file)) fail_on(c, "write", out->path);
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

void make_folders(Ctx *c, const char *path) {
  char *reached = (char *)format(c, "%s", path);
  if (!os_make_folders(reached)) fail_on(c, "make the folder", reached);
}

static void remove_temporary(void *path) { os_remove_folder(path); }

const char *temporary_folder(Ctx *c, const char *parent) {
  if (!parent) parent = os_temporary_root();
  const char *pattern = format(c, "%s/relaxc-tmp-XXXXXX", parent);
  char *path = kept_text(c, pattern);
  if (!os_make_unique_folder(path)) fail_on(c, "make a folder in", parent);
  defer(c, remove_temporary, path);
  return path;
}

const char *base_name(const char *path) { return os_base_name(path); }

const char *resolved_path(Ctx *c, const char *path) {
  char resolved[OS_PATH_BYTES];
  return os_resolve(path, resolved) ? format(c, "%s", resolved) : NULL;
}

const char *folder_of(Ctx *c, const char *path) {
  const int length = (int)(base_name(path) - path);
  return length == 0 ? "." : format(c, "%.*s", MAX(length - 1, 1), path);
}

const char *portable_pos(Ctx *c, Pos pos) {
  const char *text = describe_pos(c, pos), *path = pos ? c->places.at[pos - 1].source->path : "";
  return text + MIN((size_t)(base_name(path) - path), strlen(text));
}

const char *with_extension(Ctx *c, const char *path, const char *extension) {
  const char *name = base_name(path), *dot = strrchr(name, '.');
  const size_t stem = dot && dot > name ? (size_t)(dot - path) : strlen(path);
  return format(c, "%.*s%s", (int)stem, path, extension);
}
