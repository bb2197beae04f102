// Structural equality, hashing and order.
#include "ir/op/op.h"

typedef struct {
  Ctx *c;
  Map forward, backward;  // which variable stands for which; `forward` also holds equal pairs
  Difference where;
} Matcher;

static int order_of(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_payloads(Ref a, Ref b) {
  if (a->kind == K_OP) return strcmp(a->op->name, b->op->name);
  if (!has_bytes(a)) return order_of(a->i, b->i);
  if (a->bytes->size != b->bytes->size) return a->bytes->size < b->bytes->size ? -1 : 1;
  if (a->bytes->data == b->bytes->data || !a->bytes->size) return 0;
  return memcmp(a->bytes->data, b->bytes->data, a->bytes->size);
}

// These say how something was written, not what it means, or follow from the children.
static bool payload_counts(Ref e) {
  return !has_trait(e, VARIABLE) && e->kind != K_ALLOC && e->kind != K_TUPLE &&
         e->kind != K_TUPLE_TYPE && e->kind != K_ANY_TYPE;
}

static bool same_head(Ref a, Ref b) {
  if (a->kind != b->kind || a->dtype != b->dtype || a->n != b->n) return false;
  if (a->kind == K_FLOAT && isnan(a->f) && isnan(b->f)) return true;
  return !payload_counts(a) || compare_payloads(a, b) == 0;
}

static bool differ(Matcher *m, Ref a, Ref b) {
  m->where.a = a;
  m->where.b = b;
  if (a && a->pos) m->where.a_pos = a->pos;
  if (b && b->pos) m->where.b_pos = b->pos;
  return false;
}

static bool match(Matcher *m, Ref a, Ref b, bool defining) {
  if (!defining && map_get(&m->forward, a) == b) return true;
  // In bodies of two lengths, the first step that differs says more than the whole.
  const bool bodies = a->kind == K_LIST && b->kind == K_LIST && ((a->flags | b->flags) & HAS_PLACE);
  if (!bodies && !same_head(a, b)) return differ(m, a, b);
  if (has_trait(a, VARIABLE)) {
    if (!defining && (map_get(&m->forward, a) || map_get(&m->backward, b))) return differ(m, a, b);
    map_put(m->c, &m->forward, a, b);
    map_put(m->c, &m->backward, b, a);
  }
  const Difference outer = m->where;
  if (a->pos) m->where.a_pos = a->pos;
  if (b->pos) m->where.b_pos = b->pos;
  for (int i = 0; i < MAX(a->n, b->n); i++) {
    if (i == a->n || i == b->n)
      return differ(m, i < a->n ? a->kid[i] : NULL, i < b->n ? b->kid[i] : NULL);
    const bool defines = has_trait(a->kid[i], VARIABLE) && slot_has(a, i, DEFINES);
    if (!slot_has(a, i, IGNORED) && !match(m, a->kid[i], b->kid[i], defines)) return false;
  }
  m->where = outer;
  if (!(a->flags & HAS_PLACE) && a->n) map_put(m->c, &m->forward, a, b);
  return true;
}

// Each function has its own variables, even if two share a node.
static bool match_modules(Matcher *m, Ref a, Ref b) {
  Ref fa = a->kid[MODULE_FUNCS], fb = b->kid[MODULE_FUNCS];
  for (int i = 0; i < MAX(fa->n, fb->n); i += 2) {
    const int order = i == fa->n   ? 1
                      : i == fb->n ? -1
                                   : strcmp(str_of(fa->kid[i]), str_of(fb->kid[i]));
    *m = (Matcher){.c = m->c, .where.function = str_of((order > 0 ? fb : fa)->kid[i])};
    if (order)
      return differ(m, order < 0 ? fa->kid[i + 1] : NULL, order > 0 ? fb->kid[i + 1] : NULL);
    if (!match(m, fa->kid[i + 1], fb->kid[i + 1], false)) return false;
  }
  m->where.function = NULL;
  return match(m, a->kid[MODULE_ATTRS], b->kid[MODULE_ATTRS], false) &&
         match(m, a->kid[MODULE_INFOS], b->kid[MODULE_INFOS], false);
}

bool equal(Ctx *c, Ref a, Ref b, Difference *difference) {
  Matcher m = {.c = c};
  const bool modules = a->kind == K_MODULE && b->kind == K_MODULE;
  const Arena mark = c->scratch;
  const bool alike = a == b || (modules ? match_modules(&m, a, b) : match(&m, a, b, false));
  scratch_release(c, mark);
  if (!alike && difference) *difference = m.where;
  return alike;
}

static uint64_t hash_payload(Ref e) {
  enum { END_BYTES = 128 };
  if (e->kind == K_OP) return hash_bytes(0, e->op->name, strlen(e->op->name));
  if (e->kind == K_FLOAT && isnan(e->f)) return 0;
  if (!has_bytes(e)) return payload_counts(e) ? e->i : 0;
  const size_t end = MIN(e->bytes->size, (size_t)END_BYTES);
  if (!end) return 0;
  return hash_bytes(hash_bytes(0, e->bytes->data, end), e->bytes->data + e->bytes->size - end, end);
}

static uint64_t hash_step(Ctx *c, Ref e, Map *memo) {
  uint64_t hash = e->n ? map_int(memo, e) : 0;
  if (hash) return hash;
  hash = hash_mix(hash_mix(e->kind, e->dtype), hash_payload(e));
  for (int i = 0; i < e->n; i++)
    if (!slot_has(e, i, IGNORED)) hash = hash_mix(hash, hash_step(c, e->kid[i], memo));
  if (e->n) map_put_int(c, memo, e, (int64_t)hash);
  return hash;
}

uint64_t structural_hash(Ctx *c, Ref e) {
  const Arena mark = c->scratch;
  const uint64_t hash = hash_step(c, e, &(Map){0});
  scratch_release(c, mark);
  return hash;
}

int compare(Ref a, Ref b) {
  if (a == b) return 0;
  int order = order_of(a->kind, b->kind);
  if (!order) order = compare_payloads(a, b);
  if (!order) order = order_of(a->dtype, b->dtype);
  for (int i = 0; !order && i < MIN(a->n, b->n); i++) order = compare(a->kid[i], b->kid[i]);
  return order ? order : order_of(a->n, b->n);
}
