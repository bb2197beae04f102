// Hashing, and a map between pointers with open addressing.
#include "base/base.h"

typedef struct MapEntry {
  const void *key;
  union {
    const void *value;
    int64_t number;
  };
} MapEntry;

uint64_t hash_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 0x632BE59BD9B4E019U;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
  hash = hash_mix(hash, size);
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + at, MIN(size - at, sizeof word));
    hash = hash_mix(hash, word);
  }
  return hash;
}

static MapEntry *probe(const Map *map, const void *key) {
  size_t at = home_slot(hash_mix(0, (uintptr_t)key), map->cap);
  while (map->entries[at].key && map->entries[at].key != key) at = next_slot(at, map->cap);
  return &map->entries[at];
}

static Map resized(Ctx *c, const Map *map, size_t cap, bool kept) {
  const Map copy = {(kept ? alloc_kept : alloc)(c, cap, sizeof(MapEntry)), map->n, cap, kept};
  for (size_t i = 0; i < map->cap; i++)
    if (map->entries[i].key) *probe(&copy, map->entries[i].key) = map->entries[i];
  return copy;
}

static MapEntry *insert(Ctx *c, Map *map, const void *key) {
  if (is_crowded(map->n, map->cap)) *map = resized(c, map, next_capacity(map->cap), map->kept);
  MapEntry *entry = probe(map, key);
  map->n += !entry->key;
  entry->key = key;
  return entry;
}

const void *map_get(const Map *map, const void *key) {
  return map->cap ? probe(map, key)->value : NULL;
}

const void *map_put(Ctx *c, Map *map, const void *key, const void *value) {
  return insert(c, map, key)->value = value;
}

int64_t map_int(const Map *map, const void *key) { return map->cap ? probe(map, key)->number : 0; }

void map_put_int(Ctx *c, Map *map, const void *key, int64_t value) {
  insert(c, map, key)->number = value;
}

Map map_copy(Ctx *c, const Map *map) { return resized(c, map, map->cap, false); }

void map_clear(Map *map) {
  if (map->n) memset(map->entries, 0, map->cap * sizeof(MapEntry));
  map->n = 0;
}

int64_t *map_int_place(Map *map, const void *key) { return &probe(map, key)->number; }

// The entries after it may have been pushed past it, so each finds its place again.
void map_remove(Map *map, const void *key) {
  size_t at = probe(map, key) - map->entries;
  map->entries[at] = (MapEntry){0};
  map->n--;
  while (map->entries[at = next_slot(at, map->cap)].key) {
    const MapEntry moved = map->entries[at];
    map->entries[at] = (MapEntry){0};
    *probe(map, moved.key) = moved;
  }
}
