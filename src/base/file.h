// Reading files by mapping them, and writing them so that nobody sees half of one.
#ifndef RELAXC_BASE_FILE_H
#define RELAXC_BASE_FILE_H

#include "base/base.h"
#include "os/file.h"

typedef struct {
  const char *data;
  size_t size;
} Mapping;

// The contents, for as long as the context lives; they do not end in a NUL. A pipe is read to its
// end. Read every input of a build through here: the cache watches the files in c->inputs.
Mapping map_file(Ctx *c, const char *path);
// The same for a result of os_resolve() that the caller has vetted: it must be a regular file, and
// no link is followed. `path` is what was resolved. Gives what went wrong, or NULL.
const char *map_resolved_file(Ctx *c, const char *path, const char *resolved, Mapping *contents);
// As map_file(), but until the innermost protect() ends, and unwatched.
Mapping map_file_briefly(Ctx *c, const char *path);
void unmap(void *mapping);  // for defer(); the Mapping must be in kept memory
// Gives back the memory that reading the results of map_file() has taken (heap.c). Called after
// each large weight, it keeps a build from holding a whole model.
void forget_mapped_pages(Ctx *c);

// A file that gets its name when it is committed. If the innermost protect() ends first, nothing
// is left of it. Devices and pipes are written directly.
typedef struct Output {
  const char *path;
  char *draft;  // where it is until then; another program may write there
  OsFile file;
} Output;
Output *begin_output(Ctx *c, const char *path);
void write_output(Ctx *c, Output *out, const void *data, size_t size);
void commit_output(Ctx *c, Output *out);
// For files that belong together: from here on, those committed directly in `folder` get their
// names only at end_group(), and none does if the innermost protect() ends first.
void begin_group(Ctx *c, const char *folder);
void end_group(Ctx *c);
void write_file(Ctx *c, const char *path, const void *data, size_t size);
void write_text(Ctx *c, const char *path, const char *text);
void copy_file(Ctx *c, const char *from, const char *to);

void make_folders(Ctx *c, const char *path);
// A new folder in `parent` (NULL: $TMPDIR), removed with its files when the innermost protect()
// ends.
const char *temporary_folder(Ctx *c, const char *parent);

// Paths, in scratch memory.
const char *base_name(const char *path);
const char *resolved_path(Ctx *c, const char *path);  // as os_resolve(); NULL if that fails
const char *folder_of(Ctx *c, const char *path);      // "." if there is none
// As describe_pos(), without the file's folder: what is built must not depend on where it lay.
const char *portable_pos(Ctx *c, Pos pos);
// Replaces the last extension, if there is one. `extension` includes its dot.
const char *with_extension(Ctx *c, const char *path, const char *extension);

// Text that changes whenever the file does; NULL if there is no such regular file.
const char *file_stamp(Ctx *c, const char *path);

#endif
