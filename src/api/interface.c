// What an ONNX file declares, for those who must know before they build it.
#include "api/api.h"
#include "base/file.h"
#include "import/onnx/onnx.h"

static void describe(Ctx *c, void *arg) {
  Request *r = arg;
  if (!r->text) fail(c, "no path was given");
  Bytes file = r->data;
  if (!file.data) {
    const Mapping mapping = map_file_briefly(c, r->text);
    file = (Bytes){mapping.data, mapping.size};
  }
  r->result = returned_text(c, looks_like_onnx(file) ? onnx_interface(c, r->text, file) : "null");
}

const char *rx_onnx_interface(rx_context *context, const char *path, const void *data,
                              size_t size) {
  return ask(context, describe, (Request){.text = path, .data = {data, size}});
}
