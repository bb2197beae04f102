// Prints the bytes per second that one core reads, in several streams, from memory that no cache
// holds.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 512 << 20, STREAMS = 8, LINE = 64, ROUNDS = 12 };

int main(void) {
  char *memory = aligned_alloc(2 << 20, BYTES);
  if (!memory) return 1;
  madvise(memory, BYTES, MADV_HUGEPAGE);
  const volatile char *bytes = memset(memory, 1, BYTES);
  const long length = BYTES / STREAMS - 9 * LINE;  // so that the streams fall in different sets
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    const clock_t start = clock();
    for (long at = 0; at < length; at += LINE)
      for (int stream = 0; stream < STREAMS; stream++) (void)bytes[stream * length + at];
    const double speed = (double)(length * STREAMS) * CLOCKS_PER_SEC / (double)(clock() - start);
    if (speed > best) best = speed;
  }
  printf("%.0f\n", best);
  free(memory);
  return 0;
}
