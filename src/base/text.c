// Growing text and small string helpers.
#include <ctype.h>
#include <stdio.h>

#include "base/base.h"

static void reserve(Ctx *c, Text *text, size_t more) {
  if (text->n + more < text->cap) return;
  const size_t cap = MAX(2 * text->cap, text->n + more + 32);
  char *copy = alloc(c, cap, 1);
  if (text->n) memcpy(copy, text->at, text->n);
  text->at = copy;
  text->cap = cap;
}

void put_bytes(Ctx *c, Text *text, const void *bytes, size_t size) {
  reserve(c, text, size);
  if (size) memcpy(text->at + text->n, bytes, size);
  text->n += size;
  text->at[text->n] = '\0';
}

void put_va(Ctx *c, Text *text, const char *fmt, va_list args) {
  char small[256];
  va_list first;
  va_copy(first, args);
  const int size = vsnprintf(small, sizeof small, fmt, first);
  va_end(first);
  if (size < 0) fail(c, "text is too long to format");
  if (size < (int)sizeof small) {
    put_bytes(c, text, small, size);
    return;
  }
  reserve(c, text, size);
  text->n += vsnprintf(text->at + text->n, text->cap - text->n, fmt, args);
}

void put(Ctx *c, Text *text, const char *fmt, ...) {
  va_list args;
  va_start(args, fmt);
  put_va(c, text, fmt, args);
  va_end(args);
}

const char *text_of(const Text *text) { return text->at ? text->at : ""; }

const char *format(Ctx *c, const char *fmt, ...) {
  Text text = {0};
  va_list args;
  va_start(args, fmt);
  put_va(c, &text, fmt, args);
  va_end(args);
  return text_of(&text);
}

char *copy_kept(Ctx *c, const void *bytes, size_t size) {
  char *copy = alloc_kept(c, size + 1, 1);
  return size ? memcpy(copy, bytes, size) : copy;
}

char *kept_text(Ctx *c, const char *text) { return copy_kept(c, text, strlen(text)); }

bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool word_in(const char *words, const char *word) {
  const size_t size = strlen(word);
  for (const char *at = words; size && (at = strstr(at, word)); at++)
    if ((at == words || at[-1] == ' ') && (!at[size] || at[size] == ' ')) return !strchr(word, ' ');
  return false;
}

bool ends_with(const char *text, const char *suffix) {
  const size_t size = strlen(text), tail = strlen(suffix);
  return size >= tail && same(text + size - tail, suffix);
}

enum { LONGEST_WORD = 63 };

// Counts insertions, deletions, replacements and swaps of neighbours, ignoring case.
static int edit_distance(const char *a, int na, const char *b, int nb) {
  unsigned char cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
  for (int i = 0; i <= na; i++) cost[i][0] = i;
  for (int j = 0; j <= nb; j++) cost[0][j] = j;
  for (int i = 1; i <= na; i++)
    for (int j = 1; j <= nb; j++) {
      const bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
      int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
      best = MIN(best, cost[i - 1][j - 1] + differ);
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = MIN(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = best;
    }
  return cost[na][nb];
}

void consider_spelling(Spelling *spelling, const char *candidate) {
  const size_t size = strlen(spelling->word), other = strlen(candidate);
  if (size > LONGEST_WORD || other > LONGEST_WORD) return;
  const int distance = edit_distance(spelling->word, (int)size, candidate, (int)other);
  if (distance > ((int)size + 2) / 3 || (spelling->best && distance >= spelling->distance)) return;
  spelling->best = candidate;
  spelling->distance = distance;
}

const char *suggestion(Ctx *c, const Spelling *spelling) {
  return spelling->best ? format(c, "; did you mean '%s'?", spelling->best) : "";
}

void put_utf8(Ctx *c, Text *text, uint32_t point) {
  static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
  const int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  unsigned char bytes[4] = {leads[extra] | point >> 6 * extra};
  for (int i = 1; i <= extra; i++) bytes[i] = 0x80 | (point >> 6 * (extra - i) & 0x3F);
  put_bytes(c, text, bytes, extra + 1);
}

bool is_surrogate_pair(uint32_t high, uint32_t low) {
  return high >> 10 == 0x36 && low >> 10 == 0x37;
}

uint32_t join_surrogates(uint32_t high, uint32_t low) {
  return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}
