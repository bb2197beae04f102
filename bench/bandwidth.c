// Prints the bytes per second that one core reads from memory that no cache holds. Processors
// differ in how many streams they like and whether prefetching helps, so the best way stands.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 512 << 20, MOST_STREAMS = 8, LINE = 64, AHEAD = 2048, ROUNDS = 3 };

static double speed_of(const char *memory, int streams, bool prefetches) {
  const volatile char *bytes = memory;
  // So that the streams fall in different sets.
  const long length = (BYTES - AHEAD) / LINE / streams * LINE - 9L * LINE;
  const clock_t start = clock();
  for (long at = 0; at < length; at += LINE)
    for (long place = at; place < streams * length; place += length) {
      (void)bytes[place];
      if (prefetches) __builtin_prefetch(memory + place + AHEAD);
    }
  return (double)(length * streams) * CLOCKS_PER_SEC / (double)(clock() - start);
}

int main(void) {
  char *memory = aligned_alloc(2 << 20, BYTES);
  if (!memory) return 1;
  madvise(memory, BYTES, MADV_HUGEPAGE);
  memset(memory, 1, BYTES);
  double best = 0;
  for (int round = 0; round < 2 * ROUNDS; round++)
    for (int streams = 1; streams <= MOST_STREAMS; streams *= 2) {
      const double speed = speed_of(memory, streams, round % 2);
      if (speed > best) best = speed;
    }
  printf("%.0f\n", best);
  free(memory);
  return 0;
}
