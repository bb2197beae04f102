// Tells ONNX files from the other files that people have a model in.
#include <ctype.h>

#include "import/onnx/onnx.h"
#include "import/onnx/wire/proto.h"

#define AS_TEXT(format)                                                                \
  "an ONNX model written as text; convert it with onnx.save(onnx.load(FILE, \"" format \
  "\"), \"model.onnx\")"

// A mark's case is ignored, and a space in it stands for any amount of white space.
static const struct {
  size_t offset;
  const char *mark, *what;
} other_files[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`"},
    {0, " <!doctype html",
     "an HTML page, not a model; download the raw file, not the page that shows it"},
    {0, " <html", "an HTML page, not a model; download the raw file, not the page that shows it"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint, not an ONNX model"},
    {0, "\x1f\x8b", "a gzip file; unpack it with gunzip"},
    {0, "\3757zXZ", "an xz file; unpack it with unxz"},
    {0, "\x28\xb5\x2f\xfd", "a zstd file; unpack it with unzstd"},
    {4, "1AY&SY", "a bzip2 file; unpack it with bunzip2"},
    {4, "ORTM",
     "a model in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model, not an ONNX model"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model, not an ONNX model"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
    {0, " < ir_version :", AS_TEXT("onnxtxt")},
    {0, " < opset_import :", AS_TEXT("onnxtxt")},
    {0, " { \"ir_version\"", AS_TEXT("json")},
    {0, " { \"irVersion\"", AS_TEXT("json")},
    {0, " ir_version : #", AS_TEXT("textproto")},  // # is a digit, so this is no line of Python
};

static bool has_mark(Bytes file, size_t at, const char *mark) {
  for (; *mark; mark++) {
    while (*mark == ' ' && at < file.size && isspace((unsigned char)file.data[at])) at++;
    if (*mark == ' ') continue;
    if (at >= file.size) return false;
    const unsigned char byte = (unsigned char)file.data[at++];
    if (*mark == '#' ? !isdigit(byte) : tolower(byte) != tolower((unsigned char)*mark))
      return false;
  }
  return true;
}

const char *other_kind_of_file(Bytes file) {
  if (file.size && *file.data == MODEL_IR_VERSION << 3) return NULL;
  for (int i = 0; i < COUNT(other_files); i++)
    if (has_mark(file, other_files[i].offset, other_files[i].mark)) return other_files[i].what;
  return NULL;
}

static bool skip_number(Bytes *rest, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && rest->size; shift += 7) {
    const uint8_t byte = (uint8_t)*rest->data;
    *rest = (Bytes){rest->data + 1, rest->size - 1};
    *value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return true;
  }
  return false;
}

// Every model has the field ir_version, usually first, and its key is a byte that no text holds.
bool looks_like_onnx(Bytes file) {
  if (other_kind_of_file(file)) return true;
  for (uint64_t key = 0, value = 0; skip_number(&file, &key);) {
    if (key == MODEL_IR_VERSION << 3) return true;
    if (!skip_number(&file, &value)) return false;
    if ((key & 7) == WIRE_VARINT) continue;
    if ((key & 7) != WIRE_BYTES || value > file.size) return false;
    file = (Bytes){file.data + value, file.size - (size_t)value};
  }
  return false;
}
