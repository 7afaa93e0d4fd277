/* Scores one patient with the C export of docs/guides/shipping.md, which the tests compile and run. */

#include <stdio.h>

#include "vitals.h"

int main(void) {
  const double patient[VITALS_FEATURE_COUNT] = {50, 170, 72.5, 125}; /* age, height, weight, systolic */
  printf("log_prob %.3f\n", vitals_log_prob(patient, NULL));
  return 0;
}
