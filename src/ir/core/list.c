// Lists and dicts.
#include <stdlib.h>

#include "ir/tir/scalar.h"

Ref list(Ctx *c, int n, const Ref *items) { return node(c, K_LIST, VOID, 0, n, items); }
Ref empty_list(Ctx *c) { return list(c, 0, NULL); }
Ref list_of(Ctx *c, const Refs *items) { return list(c, items->n, items->at); }

Ref int_list(Ctx *c, int n, const int64_t *values) {
  Ref *items = NEW(c, Ref, n);
  for (int i = 0; i < n; i++) items[i] = i64(c, values[i]);
  return list(c, n, items);
}

Ref axis_range(Ctx *c, int first, int end) {
  Refs axes = {0};
  for (int axis = first; axis < end; axis++) PUSH(c, &axes, i64(c, axis));
  return list_of(c, &axes);
}

Ref all_axes(Ctx *c, int rank) { return axis_range(c, 0, rank); }

Ref list_slice(Ctx *c, Ref items, int from, int to) {
  if (from < 0 || to > items->n) fail(c, "internal error: a slice reaches outside its list");
  return list(c, MAX(to - from, 0), items->kid + from);
}

// `items` with the `drop` children from `at` replaced by `n` others.
static Ref splice(Ctx *c, Ref items, int at, int drop, int n, const Ref *others) {
  if (at < 0 || at + drop > items->n) fail(c, "internal error: a position is outside its list");
  Ref *kids = NEW(c, Ref, items->n - drop + n);
  memcpy(kids, items->kid, at * sizeof(Ref));
  for (int i = 0; i < n; i++) kids[at + i] = others[i];
  memcpy(kids + at + n, items->kid + at + drop, (items->n - at - drop) * sizeof(Ref));
  return list(c, items->n - drop + n, kids);
}

Ref list_join(Ctx *c, Ref a, Ref b) { return splice(c, a, a->n, 0, b->n, b->kid); }
Ref list_insert(Ctx *c, Ref items, int at, Ref item) { return splice(c, items, at, 0, 1, &item); }
Ref list_append(Ctx *c, Ref items, Ref item) { return list_insert(c, items, items->n, item); }
Ref list_drop(Ctx *c, Ref items, int at) { return splice(c, items, at, 1, 0, NULL); }

Ref list_repeat(Ctx *c, Ref item, int n) {
  Refs items = {0};
  for (int i = 0; i < n; i++) PUSH(c, &items, item);
  return list_of(c, &items);
}

Ref list_pick(Ctx *c, Ref items, Ref positions) {
  Refs picked = {0};
  EACH (p, positions) {
    if (p->i < 0 || p->i >= items->n) fail(c, "internal error: a position is outside its list");
    PUSH(c, &picked, items->kid[p->i]);
  }
  return list_of(c, &picked);
}

static int position_of(int n, const Ref *items, Ref item) {
  for (int i = 0; i < n; i++)
    if (items[i] == item) return i;
  return -1;
}

int list_find(Ref items, Ref item) { return position_of(items->n, items->kid, item); }
int refs_find(const Refs *items, Ref item) { return position_of(items->n, items->at, item); }

void push_all(Ctx *c, Refs *to, Ref items) {
  EACH (item, items) PUSH(c, to, item);
}

Ref empty_dict(Ctx *c) { return node(c, K_DICT, VOID, 0, 0, NULL); }

static int by_key(const void *a, const void *b) {
  return strcmp(str_of(*(const Ref *)a), str_of(*(const Ref *)b));
}

Ref dict_of(Ctx *c, const Refs *pairs) {
  Map seen = {0};
  Refs kept = {0};
  for (int i = pairs->n - 2; i >= 0; i -= 2) {
    if (pairs->at[i]->kind != K_STR) fail(c, "a dict's keys must be strings");
    if (map_get(&seen, pairs->at[i])) continue;
    PUSH(c, &kept, map_put(c, &seen, pairs->at[i], pairs->at[i]));
    PUSH(c, &kept, pairs->at[i + 1]);
  }
  if (kept.n) qsort(kept.at, kept.n / 2, 2 * sizeof(Ref), by_key);
  return node(c, K_DICT, VOID, 0, kept.n, kept.at);
}

Ref dict_get(Ref dict, const char *key) {
  for (int lo = 0, hi = dict->n / 2; lo < hi;) {
    const ptrdiff_t middle = (lo + hi) / 2;
    const int order = strcmp(key, str_of(dict->kid[2 * middle]));
    if (order == 0) return dict->kid[2 * middle + 1];
    if (order < 0)
      hi = (int)middle;
    else
      lo = (int)middle + 1;
  }
  return NULL;
}

Ref dict_set(Ctx *c, Ref dict, const char *key, Ref value) {
  Refs pairs = {0};
  for (int i = 0; i < dict->n; i++)
    if (!same(str_of(dict->kid[i & ~1]), key)) PUSH(c, &pairs, dict->kid[i]);
  if (value) push_all(c, &pairs, LIST(c, str(c, key), value));
  return dict_of(c, &pairs);
}
