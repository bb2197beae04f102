// Making nodes, and interning them.
#include "ir/core/tables.h"

const Node none_node = {.kind = K_NONE, .height = 1};

void ir_init(Ctx *c, const OpTable *const *tables) {
  Tables *t = alloc_kept(c, 1, sizeof *t);
  t->ops = tables;
  t->retained = t->ops_by_name = t->signatures = t->formulas = t->formula_names = t->op_types =
      t->simple_dims = (Map){.kept = true};
  c->tables = t;
}

// Makes room for one more item, and gives the first slot to try for `hash`.
static InternSlot *first_slot(Ctx *c, InternSet *set, size_t first_size, uint64_t hash) {
  if (is_crowded(set->n, set->cap)) {
    const size_t cap = set->cap ? next_capacity(set->cap) : first_size;
    InternSlot *slots = alloc_kept(c, cap, sizeof *slots);
    for (size_t i = 0; i < set->cap; i++) {
      if (!set->slots[i].item) continue;
      size_t at = home_slot(set->slots[i].hash, cap);
      while (slots[at].item) at = next_slot(at, cap);
      slots[at] = set->slots[i];
    }
    set->slots = slots;
    set->cap = cap;
  }
  return &set->slots[home_slot(hash, set->cap)];
}

static InternSlot *slot_after(const InternSet *set, const InternSlot *slot) {
  return &set->slots[next_slot(slot - set->slots, set->cap)];
}

const Bytes *intern_bytes(Ctx *c, const void *data, size_t size) {
  InternSet *set = &c->tables->bytes;
  const uint64_t hash = hash_bytes(0, data, size);
  InternSlot *slot = first_slot(c, set, 128, hash);
  for (; slot->item; slot = slot_after(set, slot)) {
    const Bytes *old = slot->item;
    if (slot->hash == hash && old->size == size && (!size || !memcmp(old->data, data, size)))
      return old;
  }
  Bytes *bytes = alloc_collected(c, sizeof *bytes + size + 1, 1);
  *bytes = (Bytes){(char *)(bytes + 1), size};
  if (size) memcpy(bytes + 1, data, size);
  *slot = (InternSlot){hash, bytes};
  set->n++;
  return bytes;
}

static Ref store_node(Ctx *c, const Node *head, const Ref *kids) {
  Tables *t = c->tables;
  const size_t size = sizeof(Node) + head->n * sizeof(Ref);
  FreeNode *reused = head->n < POOLED_SIZES ? t->free_nodes[head->n] : NULL;
  if (reused) t->free_nodes[head->n] = reused->next;
  Node *e =
      reused ? (Node *)reused : (head->n < POOLED_SIZES ? alloc_kept : alloc_collected)(c, 1, size);
  t->new_bytes += size;
  *e = *head;
  for (int k = 0; k < head->n; k++) e->kid[k] = kids[k];
  return e;
}

// Tuples that share their fields could otherwise double at each step, and so would every walk.
static int64_t count_fields(Ctx *c, const Node *head, const Ref *kids) {
  int64_t fields = head->n;
  for (int k = 0; k < head->n; k++) fields += kids[k]->kind == head->kind ? kids[k]->i : 0;
  if (fields > MAX_FIELDS)
    fail(c, "a tuple has at most %d fields, nested ones included", MAX_FIELDS);
  return fields;
}

Ref make_node(Ctx *c, const Node *like, const Ref *kids) {
  Node head = *like;
  if (head.kind == K_NONE) return NONE;
  check_children(c, head.kind, head.n, kids);
  const int traits = kind_info[head.kind].traits;
  head.flags = (traits & VARIABLE ? HAS_VAR : 0) | (traits & PLACED ? HAS_PLACE : 0) |
               (head.kind == K_LOAD ? HAS_LOAD : 0) | (head.kind == K_GLOBAL ? HAS_GLOBAL : 0);
  head.height = 1;
  uint64_t hash = hash_mix(head.kind, head.dtype);
  for (int k = 0; k < head.n; k++) {
    head.flags |= kids[k]->flags;
    head.height = MAX(head.height, kids[k]->height + 1);
    hash = hash_mix(hash, (uintptr_t)kids[k]);
  }
  if (head.height > MAX_HEIGHT) fail(c, "this is nested more than %d levels deep", MAX_HEIGHT);
  if (head.kind == K_TUPLE || head.kind == K_TUPLE_TYPE) head.i = count_fields(c, &head, kids);
  if (!(traits & PLACED)) head.pos = 0;
  if (head.flags & HAS_PLACE) {
    PUSH_IN(c, &c->tables->placed, store_node(c, &head, kids), true);
    return c->tables->placed.at[c->tables->placed.n - 1];
  }

  hash = hash_mix(hash, head.i);
  InternSet *set = &c->tables->nodes[hash % NODE_SETS];
  InternSlot *slot = first_slot(c, set, 128 + 8 * (hash % NODE_SETS), hash);
  for (; slot->item; slot = slot_after(set, slot)) {
    Ref old = slot->item;
    if (slot->hash == hash && old->kind == head.kind && old->dtype == head.dtype &&
        old->i == head.i && old->n == head.n &&
        (!head.n || !memcmp(old->kid, kids, head.n * sizeof(Ref))))
      return old;
  }
  Ref e = store_node(c, &head, kids);
  *slot = (InternSlot){hash, e};
  set->n++;
  return e;
}

Ref node(Ctx *c, Kind kind, DType dtype, int64_t i, int n, const Ref *kids) {
  return make_node(c, &(Node){.kind = kind, .n = n, .dtype = dtype, .pos = c->pos, .i = i}, kids);
}

Ref with_kids(Ctx *c, Ref e, const Ref *kids) { return make_node(c, e, kids); }

Ref with_kid(Ctx *c, Ref e, int slot, Ref kid) {
  if (e->kid[slot] == kid) return e;
  Ref *kids = memcpy(NEW(c, Ref, e->n), e->kid, e->n * sizeof(Ref));
  kids[slot] = kid;
  return with_kids(c, e, kids);
}

Ref with_i(Ctx *c, Ref e, int64_t i) {
  Node head = *e;
  head.i = i;
  return e->i == i ? e : make_node(c, &head, e->kid);
}

Ref str_sized(Ctx *c, const char *text, size_t size) {
  return node(c, K_STR, VOID, (intptr_t)intern_bytes(c, text, size), 0, NULL);
}

Ref str(Ctx *c, const char *text) { return str_sized(c, text, strlen(text)); }
Ref dtype_node(Ctx *c, DType dtype) { return node(c, K_DTYPE, dtype, 0, 0, NULL); }

static int64_t next_serial(Ctx *c) { return ++c->tables->serial; }

static Ref new_scalar(Ctx *c, const char *name, DType dtype, bool is_size) {
  const Node head = {
      .kind = K_SYM, .is_size = is_size, .n = 1, .dtype = dtype, .i = next_serial(c)};
  return make_node(c, &head, &(Ref){str(c, name)});
}

Ref new_sym(Ctx *c, const char *name, DType dtype) { return new_scalar(c, name, dtype, true); }

Ref new_var(Ctx *c, const char *name, Ref type) {
  if (type->kind == K_PRIM_TYPE) return new_scalar(c, name, type->dtype, false);
  return NODE(c, K_VAR, next_serial(c), str(c, name), type);
}

Ref new_buffer(Ctx *c, const char *name, DType dtype, Ref shape, const char *scope) {
  if (shape->n > MAX_RANK)
    fail(c, "a buffer has at most %d dimensions, not %d", MAX_RANK, shape->n);
  return node(c, K_BUFFER, dtype, next_serial(c),
              REFS(str(c, name), shape, NONE, NONE, str(c, scope ? scope : "global")));
}

Ref fresh_copy(Ctx *c, Ref variable) { return with_i(c, variable, next_serial(c)); }
