#include "driver/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

#define FORMAT "relaxc cache 1"
#define SEAL "seal"
#define TALLY "relaxc-tally"
enum {
  DEFAULT_LIMIT_MB = 4000,
  LARGEST_READ = 4 << 20,  // a larger file is sealed by its size and time, and not its contents
  BLOCK_BYTES = 4096,
  ABANDONED_SECONDS = 6 * 3600,
};

static const char *cache_path(Ctx *c) {
  const char *own = environment("RELAXC_CACHE_DIR"), *xdg = environment("XDG_CACHE_HOME");
  const char *home = environment("HOME");
  if (own) return own;
  if (xdg) return format(c, "%s/relaxc", xdg);
  return home ? format(c, "%s/.cache/relaxc", home) : NULL;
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

const char *cache_folder(Ctx *c, const Options *options) {
  if (c->backends) return NULL;  // what those do is not part of any key
  const char *path = options->value[OPTION_NO_CACHE] ? NULL : cache_path(c);
  if (!path || !attempt(c, make_cache, path) || access(path, W_OK) != 0) return NULL;
  // Absolute, since a library finds its weights by this path after the process may have moved.
  char absolute[PATH_MAX];
  return realpath(path, absolute) ? format(c, "%s", absolute) : NULL;
}

// ---- Listing. ----

typedef struct {
  const char *path;
  struct stat info;
  int64_t bytes;
} Item;
typedef VEC(Item) Items;

static void close_folder(void *folder) { closedir(folder); }

typedef struct {
  const char *path;
  Items items;
} Listing;

static void read_folder(Ctx *c, void *arg) {
  Listing *listing = arg;
  DIR *folder = opendir(listing->path);
  if (!folder) return;
  defer(c, close_folder, folder);
  for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
    Item item = {.path = format(c, "%s/%s", listing->path, entry->d_name)};
    if (entry->d_name[0] == '.' || lstat(item.path, &item.info) != 0) continue;
    item.bytes = MAX(item.info.st_size, BLOCK_BYTES);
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

static void unlock(void *entry) {
  if (((Entry *)entry)->lock >= 0) close(((Entry *)entry)->lock);
}

static bool evict(const Item *item) {
  if (!S_ISDIR(item->info.st_mode)) return unlink(item->path) == 0;
  const int lock = open(item->path, O_RDONLY | O_CLOEXEC);
  const bool unused = lock >= 0 && (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
  if (unused) remove_folder(item->path);
  if (lock >= 0) close(lock);
  return unused;
}

static int oldest_first(const void *a, const void *b) {
  const struct timespec x = ((const Item *)a)->info.st_mtim, y = ((const Item *)b)->info.st_mtim;
  if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? -1 : 1;
  return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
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
    const bool folder = S_ISDIR(item->info.st_mode);
    if (folder && starts_with(base_name(item->path), "relaxc-tmp-") &&
        time(NULL) - item->info.st_mtim.tv_sec > ABANDONED_SECONDS)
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
    usage.entries -= S_ISDIR(ours.at[i].info.st_mode);
  }
  return usage;
}

static Entry *locked(Ctx *c, const char *path, int flags, int operation) {
  Entry *entry = alloc_kept(c, 1, sizeof *entry);
  *entry = (Entry){path, open(path, flags | O_CLOEXEC, 0666)};
  if (entry->lock < 0) return NULL;
  defer(c, unlock, entry);
  // A file system without locks still serves, without the protection.
  while (flock(entry->lock, operation) != 0 && errno == EINTR) continue;
  return entry;
}

// A running total, never too low, spares each build a walk through the whole cache.
static void count_bytes(Ctx *c, const char *cache, int64_t added) {
  Entry *tally = locked(c, format(c, "%s/" TALLY, cache), O_RDWR | O_CREAT, LOCK_EX);
  if (!tally) return;
  const int64_t limit = limit_bytes();
  int64_t total = 0;
  const bool known = pread(tally->lock, &total, sizeof total, 0) == sizeof total;
  if (known && total >= 0 && total <= limit - added)
    total += added;
  else
    total = trim(c, cache, limit - limit / 8).bytes;
  if (pwrite(tally->lock, &total, sizeof total, 0) != sizeof total) unlink(tally->path);
  flock(tally->lock, LOCK_UN);
}

// ---- Entries. ----

static const char *seal_of(Ctx *c, const char *folder) {
  const Items files = list_folder(c, folder);
  Digest sum = {{0}};  // a sum, since files are listed in any order
  for (int i = 0; i < files.n; i++) {
    const Item *file = &files.at[i];
    if (same(base_name(file->path), SEAL)) continue;
    Digest digest = {{0}};
    digest_text(&digest, base_name(file->path));
    if (file->info.st_size > LARGEST_READ) {
      digest_bytes(&digest, &file->info.st_size, sizeof file->info.st_size);
      digest_bytes(&digest, &file->info.st_mtim, sizeof file->info.st_mtim);
    } else {
      const Mapping contents = map_file_briefly(c, file->path);
      digest_bytes(&digest, contents.data, contents.size);
    }
    for (int word = 0; word < COUNT(sum.word); word++) sum.word[word] += digest.word[word];
  }
  return format(c, FORMAT "\n%s\n", digest_hex(c, sum));
}

static void check_seal(Ctx *c, void *folder) {
  const Mapping found = map_file_briefly(c, format(c, "%s/" SEAL, (const char *)folder));
  const char *seal = seal_of(c, folder);
  if (found.size != strlen(seal) || memcmp(found.data, seal, found.size) != 0)
    fail(c, "a cache entry is damaged");
}

// Whether the locked folder still has its name: it may have been evicted before the lock was won.
static bool is_in_place(const Entry *entry) {
  struct stat held, named;
  return fstat(entry->lock, &held) == 0 && stat(entry->path, &named) == 0 &&
         held.st_ino == named.st_ino;
}

Entry *cache_find(Ctx *c, const char *cache, Digest key) {
  if (!cache) return NULL;
  Entry *entry = locked(c, format(c, "%s/%s", cache, digest_hex(c, key)), O_RDONLY, LOCK_SH);
  if (!entry || !is_in_place(entry)) return NULL;
  if (!attempt(c, check_seal, entry->path)) {
    // Moved aside in one step, so that a sound entry that takes its place is not harmed.
    const char *aside = temporary_folder(c, cache);
    if (is_in_place(entry) && rename(entry->path, aside) != 0) unlink(entry->path);
    return NULL;
  }
  futimens(entry->lock, NULL);
  return entry;
}

Entry *cache_store(Ctx *c, const char *cache, Digest key, const char *draft) {
  Entry *entry = cache ? locked(c, draft, O_RDONLY, LOCK_SH) : NULL;
  if (!entry) return NULL;
  write_text(c, format(c, "%s/" SEAL, draft), seal_of(c, draft));
  entry->path = format(c, "%s/%s", cache, digest_hex(c, key));
  if (rename(draft, entry->path) != 0) return cache_find(c, cache, key);  // another build won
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
  utimensat(AT_FDCWD, alias->path, NULL, 0);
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
  unlink(format(c, "%s/" TALLY, path));
}
