#include "driver/digest.h"

#include "base/file.h"

enum { LANES = 4, LARGE_BYTES = 1 << 20 };

// A bijection of the state for each word, so that a change in one word is never lost.
static uint64_t absorb(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9E3779B97F4A7C15U;
  state ^= state >> 32;
  return state * 0xD6E8FEB86659FD93U + 1;
}

static void digest_word(Digest *digest, uint64_t word) {
  const uint64_t first = absorb(digest->word[0], word);
  digest->word[0] = absorb(digest->word[1], first >> 31 | first << 33);
  digest->word[1] = first;
}

void digest_bytes(Digest *digest, const void *data, size_t size) {
  // Independent lanes keep up with memory; weights run to gigabytes.
  uint64_t lanes[LANES] = {0}, block[LANES] = {0};
  const char *at = data;
  for (size_t i = 0; i < size / sizeof block; i++, at += sizeof block) {
    memcpy(block, at, sizeof block);
#pragma GCC unroll 4
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = absorb(lanes[lane], block[lane]);
  }
  memset(block, 0, sizeof block);
  if (size % sizeof block) memcpy(block, at, size % sizeof block);
  digest_word(digest, size);
  for (int lane = 0; lane < LANES; lane++) digest_word(digest, absorb(lanes[lane], block[lane]));
}

void digest_text(Digest *digest, const char *text) { digest_bytes(digest, text, strlen(text)); }

typedef struct {
  Ctx *c;
  Digest digest, files;
  Map order;  // node or source -> when it was first met
} Digester;

// A part that was met before counts only by its number, which also tells variables apart.
static bool is_new(Digester *d, const void *part) {
  const int64_t number = map_int(&d->order, part);
  digest_word(&d->digest, number);
  if (!number) map_put_int(d->c, &d->order, part, (int64_t)d->order.n + 1);
  return !number;
}

static void digest_place(Digester *d, const Place *place) {
  digest_word(&d->digest, place->offset);
  digest_text(&d->digest, place->label ? place->label : "");
  if (!is_new(d, place->source)) return;
  digest_text(&d->files, base_name(place->source->path));
  if (place->source->text) digest_bytes(&d->digest, place->source->text, place->source->size);
}

static void digest_node(Digester *d, Ref e) {
  if (!is_new(d, e)) return;
  digest_word(&d->digest, (uint64_t)e->dtype << 32 | e->kind);
  digest_word(&d->digest, e->n);
  if (e->kind == K_STR || e->kind == K_CONST)
    digest_bytes(&d->digest, e->bytes->data, e->bytes->size);
  else if (e->kind == K_OP)
    digest_text(&d->digest, e->op->name);
  else if (!has_trait(e, VARIABLE))
    digest_word(&d->digest, e->i);
  if (e->kind == K_CONST && e->bytes->size >= LARGE_BYTES) forget_mapped_pages(d->c);
  digest_word(&d->digest, e->pos != 0);
  if (e->pos) digest_place(d, &d->c->places.at[e->pos - 1]);
  EACH (kid, e) digest_node(d, kid);
}

ModuleDigest digest_module(Ctx *c, Ref module) {
  const Arena mark = c->scratch;
  Digester d = {.c = c};
  digest_node(&d, module);
  scratch_release(c, mark);
  return (ModuleDigest){d.digest, d.files};
}

const char *digest_hex(Ctx *c, Digest digest) {
  return format(c, "%016llx%016llx", (unsigned long long)digest.word[0],
                (unsigned long long)digest.word[1]);
}
