// Files, folders and mappings. A function that fails gives false, NULL or OS_NO_FILE and sets
// errno.
#ifndef RELAXC_OS_FILE_H
#define RELAXC_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OS_PATH_BYTES = 4096 };

// ---- Paths. ----

const char *os_base_name(const char *path);
bool os_is_absolute(const char *path);
// Absolute, and without links or dots.
bool os_resolve(const char *path, char resolved[static OS_PATH_BYTES]);
bool os_exists(const char *path);
bool os_can_write(const char *path);
bool os_forbids_code(const char *path);  // whether its file system is mounted noexec
// Whether it is a device, a pipe or a standard stream: what cannot be replaced, only written to.
bool os_is_stream(const char *path);
bool os_rename(const char *from, const char *to);  // in one step, replacing a file or empty folder
bool os_remove_file(const char *path);
bool os_link(const char *target, const char *path);
void os_copy_permissions(const char *from, const char *to);  // but only the owner may write
void os_touch(const char *path);

typedef struct {
  bool is_regular, is_folder;
  uint64_t device, number;  // together, these tell one file from another
  int64_t size;
  // In nanoseconds, as os_calendar_time(). Any change moves `changed`, which nobody can set.
  int64_t modified, changed;
} OsFileInfo;
bool os_info(const char *path, OsFileInfo *info);
bool os_link_info(const char *path, OsFileInfo *info);  // of a link itself

// ---- Open files, which child processes do not inherit. ----

typedef int OsFile;
enum { OS_NO_FILE = -1 };
typedef enum {
  OS_READ,    // a folder too, to lock it
  OS_APPEND,  // to what exists
  OS_UPDATE,  // reads and writes, and makes the file if need be
  OS_CREATE   // likewise, but fails with EEXIST if it is there
} OsAccess;
OsFile os_open(const char *path, OsAccess access);
// Reads the result of os_resolve(). It follows no link and waits for no pipe, so the file is the
// one that was resolved even if the folders have changed since.
OsFile os_open_resolved(const char *resolved);
bool os_close(OsFile file);  // OS_NO_FILE too
bool os_file_info(OsFile file, OsFileInfo *info);
bool os_is_endless(OsFile file, const char *path);  // a device that may never run out of bytes

int64_t os_read(OsFile file, void *data, size_t most);  // 0 at the end, and negative on failure
bool os_write(OsFile file, const void *data, size_t size);
bool os_seek(OsFile file, int64_t offset);
bool os_reserve(OsFile file, int64_t size);  // so that writing to a mapping cannot run out of disk

// A lock lasts until the file is closed. A file system without locks grants them all.
void os_lock(OsFile file, bool exclusive);
bool os_try_lock(OsFile file);  // exclusively; false if another holds a lock
void os_unlock(OsFile file);

// ---- Mappings, which outlast their file's closing. ----

const void *os_map(OsFile file, size_t size);
void *os_map_for_writing(OsFile file, size_t size);
void *os_map_zeros(size_t size);  // only what is used is backed by memory
// Gives back the memory of a file that is mapped. It is read from the file again when it is used.
void os_forget_pages(const void *data, size_t size);
void os_unmap(const void *data, size_t size);

// ---- Folders. ----

// With those above it. On failure, `path` is cut short to the folder that could not be made.
bool os_make_folders(char *path);
bool os_make_unique_folder(char *pattern);  // replaces the XXXXXX at its end
void os_remove_folder(const char *path);    // and all that is in it, as far as it can
const char *os_temporary_root(void);
bool os_cache_root(char path[static OS_PATH_BYTES]);  // where the user's programs keep caches

typedef struct OsFolder OsFolder;
OsFolder *os_open_folder(const char *path);
const char *os_next_name(OsFolder *folder);  // NULL after the last
void os_close_folder(OsFolder *folder);

#endif
