#include "driver/cache.h"

#include <stdlib.h>

#include "base/file.h"
#include "os/process.h"

#define FORMAT "relaxc cache 1"
#define SEAL "seal"
#define TALLY "relaxc-tally"
enum {
  DEFAULT_LIMIT_MB = 4000,
  LARGEST_READ = 4 << 20,  // a larger file is not read while its size and time are as sealed
  BLOCK_BYTES = 4096,
  ABANDONED_SECONDS = 6 * 3600,
};

static const char *cache_path(Ctx *c) {
  const char *own = environment("RELAXC_CACHE_DIR");
  char root[OS_PATH_BYTES];
  if (own) return own;
  return os_cache_root(root) ? format(c, "%s/relaxc", root) : NULL;
}

static int64_t limit_bytes(void) {
  const char *text = environment("RELAXC_CACHE_MB");
  char *end = NULL;
  const double given = text ? strtod(text, &end) : -1;
  return (int64_t)((given >= 0 && given < 1e12 && !*end ? given : DEFAULT_LIMIT_MB) * 1e6);
}

// The cache is only an aid, so trouble with its files does not fail a build.
static bool attempt(Ctx *c, void (*body)(Ctx *, void *), const void *arg) {
  const bool ok = protect(c, body, (void *)arg);
  if (!ok && c->out_of_memory) fail_again(c);
  return ok;
}

static void make_cache(Ctx *c, void *path) { make_folders(c, path); }

const char *cache_to_read(Ctx *c, const Options *options) {
  if (c->backends) return NULL;  // what those do is not part of any key
  const char *path = options->value[OPTION_NO_CACHE] ? NULL : cache_path(c);
  if (!path || !attempt(c, make_cache, path)) return NULL;
  // Absolute, since a library finds its weights by this path after the process may have moved.
  return resolved_path(c, path);
}

const char *cache_folder(Ctx *c, const Options *options) {
  const char *path = cache_to_read(c, options);
  return path && os_can_write(path) ? path : NULL;
}

bool cache_lacks_room(Ctx *c, const char *cache, int64_t bytes) {
  const char *path = format(c, "%s/.relaxc-room-%lld", cache, (long long)os_this_process());
  const OsFile file = os_open(path, OS_UPDATE);
  os_remove_file(path);
  const bool fits = file != OS_NO_FILE && os_reserve(file, bytes);
  os_close(file);
  return !fits;
}

// ---- Listing. ----

typedef struct {
  const char *path;
  OsFileInfo info;
  int64_t bytes;
} Item;
typedef VEC(Item) Items;

static void close_folder(void *folder) { os_close_folder(folder); }

typedef struct {
  const char *path;
  Items items;
} Listing;

static void read_folder(Ctx *c, void *arg) {
  Listing *listing = arg;
  OsFolder *folder = os_open_folder(listing->path);
  if (!folder) return;
  defer(c, close_folder, folder);
  for (const char *name = os_next_name(folder); name; name = os_next_name(folder)) {
    Item item = {.path = format(c, "%s/%s", listing->path, name)};
    if (name[0] == '.' || !os_link_info(item.path, &item.info)) continue;
    item.bytes = MAX(item.info.size, BLOCK_BYTES);
    PUSH(c, &listing->items, item);
  }
}

static Items list_folder(Ctx *c, const char *path) {
  Listing listing = {.path = path};
  attempt(c, read_folder, &listing);
  return listing.items;
}

static int64_t folder_bytes(Ctx *c, const char *path) {
  const Items files = list_folder(c, path);
  int64_t bytes = 0;
  for (int i = 0; i < files.n; i++) bytes += files.at[i].bytes;
  return bytes;
}

// ---- Eviction. ----

static void unlock(void *entry) { os_close(((Entry *)entry)->lock); }

static bool evict(const Item *item) {
  if (!item->info.is_folder) return os_remove_file(item->path);
  const OsFile lock = os_open(item->path, OS_READ);
  const bool unused = lock != OS_NO_FILE && os_try_lock(lock);
  if (unused) os_remove_folder(item->path);
  os_close(lock);
  return unused;
}

static int oldest_first(const void *a, const void *b) {
  const int64_t x = ((const Item *)a)->info.modified, y = ((const Item *)b)->info.modified;
  return (x > y) - (x < y);
}

// Only these are ever removed, since the folder may hold the user's files too.
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == DIGEST_DIGITS &&
         (!name[DIGEST_DIGITS] || same(name + DIGEST_DIGITS, ".alias"));
}

// Removes what was used longest ago until at most `room` bytes are left, or only what is in use.
static rx_cache_usage trim(Ctx *c, const char *cache, int64_t room) {
  const Items all = list_folder(c, cache);
  Items ours = {0};
  rx_cache_usage usage = {.limit_bytes = limit_bytes()};
  for (Item *item = all.at; item && item < all.at + all.n; item++) {
    const bool folder = item->info.is_folder;
    if (folder && starts_with(base_name(item->path), "relaxc-tmp-") &&
        item->info.modified < os_calendar_time() - ABANDONED_SECONDS * INT64_C(1000000000))
      evict(item);
    if (!is_ours(base_name(item->path))) continue;
    if (folder) item->bytes = folder_bytes(c, item->path);
    usage.bytes += item->bytes;
    usage.entries += folder;
    PUSH(c, &ours, *item);
  }
  if (ours.n) qsort(ours.at, ours.n, sizeof(Item), oldest_first);
  for (int i = 0; i < ours.n && usage.bytes > room; i++) {
    if (!evict(&ours.at[i])) continue;
    usage.bytes -= ours.at[i].bytes;
    usage.entries -= ours.at[i].info.is_folder;
  }
  return usage;
}

// Opens and locks a path. The lock is shared if the access is OS_READ, and else exclusive.
static Entry *locked(Ctx *c, const char *path, OsAccess access) {
  Entry *entry = alloc_kept(c, 1, sizeof *entry);
  *entry = (Entry){path, os_open(path, access)};
  if (entry->lock == OS_NO_FILE) return NULL;
  defer(c, unlock, entry);
  os_lock(entry->lock, access != OS_READ);
  return entry;
}

// A running total, never too low, spares each build a walk through the whole cache.
static void count_bytes(Ctx *c, const char *cache, int64_t added) {
  Entry *tally = locked(c, format(c, "%s/" TALLY, cache), OS_UPDATE);
  if (!tally) return;
  const int64_t limit = limit_bytes();
  int64_t total = 0;
  const bool known = os_read(tally->lock, &total, sizeof total) == sizeof total;
  if (known && total >= 0 && total <= limit - added)
    total += added;
  else
    total = trim(c, cache, limit - limit / 8).bytes;
  if (!os_seek(tally->lock, 0) || !os_write(tally->lock, &total, sizeof total))
    os_remove_file(tally->path);
  os_unlock(tally->lock);
}

// ---- Entries. ----

// A piece at a time, so that gigabytes of weights are never in memory at once.
static void digest_file(Ctx *c, Digest *digest, const char *path) {
  enum { PIECE = 8 << 20 };
  Mapping rest = map_file_briefly(c, path);
  for (; rest.size > PIECE; rest.data += PIECE, rest.size -= PIECE) {
    digest_bytes(digest, rest.data, PIECE);
    os_forget_pages(rest.data, PIECE);
  }
  digest_bytes(digest, rest.data, rest.size);
}

// A digest of an entry's files, as a line of text. With `by_time`, a large file counts by its size
// and time, and is not read.
static const char *seal_of(Ctx *c, const char *folder, bool by_time) {
  const Items files = list_folder(c, folder);
  Digest sum = {{0}};  // a sum, since files are listed in any order
  for (int i = 0; i < files.n; i++) {
    const Item *file = &files.at[i];
    if (same(base_name(file->path), SEAL)) continue;
    Digest digest = {{0}};
    digest_text(&digest, base_name(file->path));
    if (by_time && file->info.size > LARGEST_READ) {
      digest_bytes(&digest, &file->info.size, sizeof file->info.size);
      digest_bytes(&digest, &file->info.modified, sizeof file->info.modified);
    } else {
      digest_file(c, &digest, file->path);
    }
    for (int word = 0; word < COUNT(sum.word); word++) sum.word[word] += digest.word[word];
  }
  return format(c, "%s\n", digest_hex(c, sum));
}

// The file SEAL holds the line FORMAT, the two results of seal_of(), and a digest of those lines.
enum { SEAL_HEAD = sizeof FORMAT, SEAL_LINE = DIGEST_DIGITS + 1 };
static const char *whole_seal(Ctx *c, const char *by_time, const char *by_contents) {
  const char *text = format(c, FORMAT "\n%.*s%.*s", SEAL_LINE, by_time, SEAL_LINE, by_contents);
  Digest check = {{0}};
  digest_text(&check, text);
  return format(c, "%s%s\n", text, digest_hex(c, check));
}

// A copy, such as one in a container's image, has other times; then all its contents are read.
static void check_seal(Ctx *c, void *folder) {
  const Mapping found = map_file_briefly(c, format(c, "%s/" SEAL, (const char *)folder));
  if (found.size == SEAL_HEAD + 3 * SEAL_LINE) {
    const char *by_time = found.data + SEAL_HEAD, *by_contents = by_time + SEAL_LINE;
    if (strncmp(found.data, whole_seal(c, by_time, by_contents), found.size) == 0 &&
        (starts_with(by_time, seal_of(c, folder, true)) ||
         starts_with(by_contents, seal_of(c, folder, false))))
      return;
  }
  fail(c, "a cache entry is damaged");
}

// Whether the locked folder still has its name: it may have been evicted before the lock was won.
static bool is_in_place(const Entry *entry) {
  OsFileInfo held, named;
  return os_file_info(entry->lock, &held) && os_info(entry->path, &named) &&
         held.number == named.number;
}

Entry *cache_find(Ctx *c, const char *cache, Digest key) {
  if (!cache) return NULL;
  Entry *entry = locked(c, format(c, "%s/%s", cache, digest_hex(c, key)), OS_READ);
  if (!entry || !is_in_place(entry)) return NULL;
  if (!attempt(c, check_seal, entry->path)) {
    if (!os_can_write(cache)) return NULL;
    // Moved aside in one step, so that a sound entry that takes its place is not harmed.
    const char *aside = temporary_folder(c, cache);
    if (is_in_place(entry) && !os_rename(entry->path, aside)) os_remove_file(entry->path);
    return NULL;
  }
  os_touch(entry->path);
  return entry;
}

Entry *cache_store(Ctx *c, const char *cache, Digest key, const char *draft) {
  Entry *entry = cache ? locked(c, draft, OS_READ) : NULL;
  if (!entry) return NULL;
  write_text(c, format(c, "%s/" SEAL, draft),
             whole_seal(c, seal_of(c, draft, true), seal_of(c, draft, false)));
  os_copy_permissions(cache, draft);  // whoever may read the cache may use the entry
  entry->path = format(c, "%s/%s", cache, digest_hex(c, key));
  if (!os_rename(draft, entry->path)) return cache_find(c, cache, key);  // another build won
  count_bytes(c, cache, folder_bytes(c, entry->path));
  return entry;
}

// ---- Aliases: a digest of the rest, the entry's key, then paths and stamps ending in NULs. ----

typedef struct {
  const char *path;
  Digest key;
  int first_input;
} Alias;

static Digest alias_digest(const char *body, size_t size) {
  Digest digest = {{0}};
  digest_text(&digest, FORMAT);
  digest_bytes(&digest, body, size);
  return digest;
}

static void write_alias(Ctx *c, void *arg) {
  const Alias *alias = arg;
  Text body = {0}, file = {0};
  put_bytes(c, &body, &alias->key, sizeof alias->key);
  for (int i = alias->first_input; i < c->inputs.n; i++) put(c, &body, "%s%c", c->inputs.at[i], 0);
  const Digest check = alias_digest(body.at, body.n);
  put_bytes(c, &file, &check, sizeof check);
  put_bytes(c, &file, body.at, body.n);
  write_file(c, alias->path, file.at, file.n);
}

static void read_alias(Ctx *c, void *arg) {
  Alias *alias = arg;
  const Mapping file = map_file_briefly(c, alias->path);
  if (file.size < 2 * sizeof(Digest)) fail(c, "a cache entry is damaged");
  const char *body = file.data + sizeof(Digest), *end = file.data + file.size;
  const Digest check = alias_digest(body, end - body);
  if (memcmp(&check, file.data, sizeof check) != 0) fail(c, "a cache entry is damaged");
  memcpy(&alias->key, body, sizeof alias->key);
  for (const char *path = body + sizeof(Digest); path < end;) {
    const char *then = path + strlen(path) + 1, *now = file_stamp(c, path);
    if (!now || then >= end || !same(now, then)) fail(c, "'%s' has changed", path);
    path = then + strlen(then) + 1;
  }
  os_touch(alias->path);
}

static const char *alias_path(Ctx *c, const char *cache, Digest alias) {
  return format(c, "%s/%s.alias", cache, digest_hex(c, alias));
}

void cache_store_alias(Ctx *c, const char *cache, Digest alias, Digest key, int first_input) {
  if (cache && attempt(c, write_alias, &(Alias){alias_path(c, cache, alias), key, first_input}))
    count_bytes(c, cache, BLOCK_BYTES);
}

Entry *cache_find_alias(Ctx *c, const char *cache, Digest alias) {
  if (!cache) return NULL;
  Alias found = {.path = alias_path(c, cache, alias)};
  return attempt(c, read_alias, &found) ? cache_find(c, cache, found.key) : NULL;
}

// ---- The cache as a whole. ----

rx_cache_usage cache_usage(Ctx *c) {
  const char *path = cache_path(c);
  if (!path) fail(c, "there is no cache: set RELAXC_CACHE_DIR or HOME");
  rx_cache_usage usage = trim(c, path, INT64_MAX);
  usage.path = path;
  return usage;
}

void cache_clear(Ctx *c) {
  const char *path = cache_path(c);
  if (!path) return;
  trim(c, path, 0);
  os_remove_file(format(c, "%s/" TALLY, path));
}
