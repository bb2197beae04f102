// The on-disk cache. An entry is a folder named by its key. It appears whole, by a rename; it is
// checked against its seal before each use; and whoever uses it holds a lock that bars eviction.
#ifndef RELAXC_DRIVER_CACHE_H
#define RELAXC_DRIVER_CACHE_H

#include "driver/digest.h"
#include "driver/driver.h"
#include "os/file.h"

// The lock is held until the innermost protect() ends, unless the user takes it and leaves
// OS_NO_FILE.
typedef struct {
  const char *path;
  OsFile lock;
} Entry;

// NULL if caching is off or has no writable folder. The other functions then find nothing.
const char *cache_folder(Ctx *c, const Options *options);
const char *cache_to_read(Ctx *c, const Options *options);  // the same, but it may be read-only
bool cache_lacks_room(Ctx *c, const char *cache, int64_t bytes);  // on its disk, or in the quota
Entry *cache_find(Ctx *c, const char *cache, Digest key);         // NULL if absent or damaged
// Makes an entry of `draft`, a temporary folder within the cache. Gives NULL, leaving the draft as
// it was, if there is no cache or the entry cannot be made.
Entry *cache_store(Ctx *c, const char *cache, Digest key, const char *draft);

// An alias leads to an entry for as long as some files stay as they are: those in c->inputs from
// `first_input` on.
void cache_store_alias(Ctx *c, const char *cache, Digest alias, Digest key, int first_input);
Entry *cache_find_alias(Ctx *c, const char *cache, Digest alias);

rx_cache_usage cache_usage(Ctx *c);  // its path is in scratch memory
void cache_clear(Ctx *c);            // spares what is in use

#endif
