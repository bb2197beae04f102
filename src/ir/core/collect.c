// Freeing the nodes that nothing needs, by marking and sweeping, and copying nodes between
// contexts. Nodes never move, so a pointer to a retained one stays good.
#include <stdlib.h>

#include "ir/core/tables.h"

Ref retain_node(Ctx *c, Ref e) {
  Tables *t = c->tables;
  const int64_t count = map_int(&t->retained, e);
  if (!count) PUSH_IN(c, &t->roots, e, true);
  map_put_int(c, &t->retained, e, MAX(count, 1) + 1);
  return e;
}

void release_node(Ctx *c, Ref e) {
  const int64_t count = map_int(&c->tables->retained, e);
  if (count > 1) *map_int_place(&c->tables->retained, e) = count - 1;
}

static void mark(Ctx *c, Ref e) {
  if (e == NONE || e->marked) return;
  ((Node *)e)->marked = true;
  c->tables->live_nodes++;
  mark_pos(c, e->pos);
  if (e->n >= POOLED_SIZES) mark_memory(c, e);
  if (has_bytes(e)) {
    mark_memory(c, e->bytes);
    mark_memory(c, e->bytes->data);
  }
  EACH (kid, e) mark(c, kid);
}

// Gives whether the node stays.
static bool sweep_node(Ctx *c, const void *item) {
  Node *e = (Node *)item;
  const bool stays = e->marked;
  const int n = e->n;
  e->marked = false;
  if (stays || n >= POOLED_SIZES) return stays;
  FreeNode *freed = memset(e, 0xFF, sizeof *e + n * sizeof(Ref));  // so that a stale use shows
  freed->next = c->tables->free_nodes[n];
  c->tables->free_nodes[n] = freed;
  return false;
}

// Starting after an empty slot, each item that stays can only move back toward its home.
static void sweep_set(Ctx *c, InternSet *set, bool (*stays)(Ctx *, const void *)) {
  size_t at = 0;
  while (at < set->cap && set->slots[at].item) at++;
  for (size_t seen = 0; seen < set->cap; seen++) {
    at = next_slot(at, set->cap);
    const InternSlot slot = set->slots[at];
    if (!slot.item) continue;
    set->slots[at].item = NULL;
    if (!stays(c, slot.item)) {
      set->n--;
      continue;
    }
    size_t to = home_slot(slot.hash, set->cap);
    while (set->slots[to].item) to = next_slot(to, set->cap);
    set->slots[to] = slot;
  }
}

// Forgets the roots that are no longer retained.
static void mark_roots(Ctx *c) {
  Tables *t = c->tables;
  int kept = 0;
  for (int i = 0; i < t->roots.n; i++) {
    Ref root = t->roots.at[i];
    if (map_int(&t->retained, root) > 1) {
      mark(c, t->roots.at[kept++] = root);
    } else {
      map_remove(&t->retained, root);
    }
  }
  t->roots.n = kept;
}

void collect_nodes(Ctx *c) {
  Tables *t = c->tables;
  t->live_nodes = t->new_bytes = 0;
  mark_roots(c);
  map_clear(&t->op_types);
  map_clear(&t->simple_dims);
  int kept = 0;
  for (int i = 0; i < t->placed.n; i++)
    if (sweep_node(c, t->placed.at[i])) t->placed.at[kept++] = t->placed.at[i];
  t->placed.n = kept;
  for (int i = 0; i < NODE_SETS; i++) sweep_set(c, &t->nodes[i], sweep_node);
  sweep_set(c, &t->bytes, is_memory_marked);
  sweep_places(c);
  sweep_memory(c);
}

// Its time goes with the count of live nodes, so that must be small beside what it may free.
bool is_collection_due(const Ctx *c, bool dropped) {
  enum { LEAST_BYTES = 4 << 20, BYTES_PER_NODE = 128 };
  const size_t at_stake = c->tables->new_bytes + (dropped ? c->heap.bytes : c->heap.new_bytes);
  return at_stake > LEAST_BYTES + BYTES_PER_NODE * c->tables->live_nodes;
}

typedef struct {
  Ctx *from;
  Map nodes, places;
  Map serials;  // by the old one, as a literal
} Copier;

static const Bytes *copy_bytes(Ctx *c, Ctx *from, const Bytes *bytes) {
  if (bytes->data == (const char *)(bytes + 1)) return intern_bytes(c, bytes->data, bytes->size);
  Bytes *copy = alloc_collected(c, 1, sizeof *copy);
  *copy = *bytes;
  if (!share_memory(c, from, bytes->data)) copy->data = copy_collected(c, bytes->data, bytes->size);
  return copy;
}

static Ref copy_step(Ctx *c, Ref e, Copier *k) {
  Ref done = e == NONE ? e : map_get(&k->nodes, e);
  if (done) return done;
  Ref *kids = NEW(c, Ref, e->n);
  EACH (kid, e) kids[kid_at] = copy_step(c, kid, k);
  Node head = *e;
  if (has_trait(e, VARIABLE)) head.i = map_int(&k->serials, i64(c, e->i));
  if (has_bytes(e)) head.bytes = copy_bytes(c, k->from, e->bytes);
  if (e->pos) {
    const Place *place = &k->from->places.at[e->pos - 1];
    if (!map_int(&k->places, place))
      map_put_int(c, &k->places, place, copy_pos(c, k->from, e->pos));
    head.pos = (Pos)map_int(&k->places, place);
  }
  return map_put(c, &k->nodes, e, make_node(c, &head, kids));
}

static bool gather_variable(Ctx *c, Ref e, void *variables) {
  if (has_trait(e, VARIABLE)) PUSH(c, (Refs *)variables, e);
  return e->flags & HAS_VAR;
}

static int by_serial(const void *a, const void *b) {
  const int64_t x = (*(const Ref *)a)->i, y = (*(const Ref *)b)->i;
  return (x > y) - (x < y);
}

Ref copy_node(Ctx *to, Ctx *from, Ref e) {
  if (to == from) return e;
  // The order of the variables decides that of the terms of sums, so it stays.
  Copier copier = {.from = from};
  Refs variables = {0};
  walk(to, e, gather_variable, &variables);
  if (variables.n) qsort(variables.at, variables.n, sizeof(Ref), by_serial);
  for (int i = 0; i < variables.n; i++)
    map_put_int(to, &copier.serials, i64(to, variables.at[i]->i), ++to->tables->serial);
  return copy_step(to, e, &copier);
}
