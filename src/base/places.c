// Sources, and the numbered places in them that nodes and errors refer to.
#include "base/base.h"

// One block holds all three parts, so that one pointer keeps them.
const Source *new_source(Ctx *c, const char *path, const char *text, size_t size) {
  const size_t path_bytes = strlen(path) + 1;
  Source *source = alloc_collected(c, sizeof *source + path_bytes + (text ? size + 1 : 0), 1);
  char *after = (char *)(source + 1);
  source->path = memcpy(after, path, path_bytes);
  source->text = text ? memcpy(after + path_bytes, text, size) : NULL;
  source->size = size;
  return source;
}

static Pos add_place(Ctx *c, Place place) {
  const Pos pos = c->free_place;
  if (!pos) {
    PUSH_IN(c, &c->places, place, true);
    return c->places.n;
  }
  c->free_place = (Pos)c->places.at[pos - 1].offset;
  c->places.at[pos - 1] = place;
  return pos;
}

Pos pos_at(Ctx *c, const Source *source, size_t offset) {
  return add_place(c, (Place){.source = source, .offset = MIN(offset, source->size)});
}

Pos pos_named(Ctx *c, const Source *source, const char *label) {
  return add_place(c, (Place){.source = source, .label = copy_collected(c, label, strlen(label))});
}

Pos copy_pos(Ctx *to, Ctx *from, Pos pos) {
  if (!pos || to == from) return pos;
  const Place place = from->places.at[pos - 1];
  share_memory(to, from, place.source);
  return place.label ? pos_named(to, place.source, place.label) : add_place(to, place);
}

void mark_pos(Ctx *c, Pos pos) {
  Place *place = pos ? &c->places.at[pos - 1] : NULL;
  if (!place || place->marked) return;
  place->marked = true;
  mark_memory(c, place->source);
  if (place->label) mark_memory(c, place->label);
}

void sweep_places(Ctx *c) {
  c->free_place = 0;
  for (Pos pos = c->places.n; pos > 0; pos--) {
    Place *place = &c->places.at[pos - 1];
    if (!place->marked) {
      *place = (Place){.offset = c->free_place};
      c->free_place = pos;
    }
    place->marked = false;
  }
}
