// relaxc build digits.onnx -o digits.so && cc classify.c ./digits.so -o classify && ./classify
#include <stdio.h>

#include "digits.h"

int main(void) {
  const char *picture = ".#####.......#......#......#.......#......#.......#.............";  // 8x8
  float pixels[64];
  for (int i = 0; i < 64; i++) pixels[i] = picture[i] == '#' ? 1 : 0;
  char error[256];
  rx_instance *model = rx_create(&rx_built_digits, NULL, error, sizeof error);
  if (!model) return puts(error), 1;
  const int64_t shape[] = {1, 64};
  rx_value input = rx_tensor_value(pixels, RX_FLOAT, 32, 2, shape), output = {0};
  if (rx_call(model, DIGITS_MAIN, &input, 1, &output) != RX_OK) return puts(rx_error(model)), 1;
  printf("This is a %d.\n", (int)*(int64_t *)output.as.tuple.fields[0].as.tensor.data);
  rx_release(&output);
  rx_destroy(model);
}
