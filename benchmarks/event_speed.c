// Prints the median time in ms of one event through the C export nsf21.c, as JSON.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "nsf21.h"

enum { kEventCount = 100, kRunCount = 101 };

static int compare_times(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(void) {
  static double events[kEventCount][NSF21_FEATURE_COUNT];
  double times[kRunCount];
  for (int i = 0; i < kEventCount; ++i) {
    for (int j = 0; j < NSF21_FEATURE_COUNT; ++j) events[i][j] = 4.0 * rand() / RAND_MAX - 2;
  }
  for (int run = 0; run < kRunCount; ++run) {
    const clock_t start = clock();
    for (int i = 0; i < kEventCount; ++i) nsf21_log_prob(events[i], NULL);
    times[run] = 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC / kEventCount;
  }
  qsort(times, kRunCount, sizeof times[0], compare_times);
  printf("{\"event\": %g}\n", times[kRunCount / 2]);
  return 0;
}
