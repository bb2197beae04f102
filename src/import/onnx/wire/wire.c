// Protobuf's wire format.
#include "import/onnx/wire/proto.h"

static _Noreturn void damaged(Ctx *c, const char *why) {
  fail(c, "this is not a valid ONNX file: %s", why);
}

static Bytes take_bytes(Ctx *c, Bytes *rest, uint64_t size) {
  if (size > rest->size)
    fail(c, "the file is cut off or damaged: a field of %llu bytes has only %zu left",
         (unsigned long long)size, rest->size);
  const Bytes taken = {rest->data, (size_t)size};
  *rest = (Bytes){rest->data + size, rest->size - (size_t)size};
  return taken;
}

static uint64_t take_number(Ctx *c, Bytes *rest, WireType wire) {
  uint64_t value = 0;
  if (wire != WIRE_VARINT) {
    const Bytes bytes = take_bytes(c, rest, wire == WIRE_FIXED64 ? 8 : 4);
    memcpy(&value, bytes.data, bytes.size);
    return value;
  }
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = (uint8_t)*take_bytes(c, rest, 1).data;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return value;
  }
  damaged(c, "a number is too long");
}

bool next_wire_field(Ctx *c, WireField *field) {
  if (!field->rest.size) return false;
  const uint64_t key = take_number(c, &field->rest, WIRE_VARINT), wire = key & 7;
  if (key >> 3 == 0 || key > UINT32_MAX) damaged(c, "a field has an impossible number");
  if (wire > WIRE_BYTES && wire != WIRE_FIXED32) damaged(c, "a field has an unknown encoding");
  field->number = (int)(key >> 3);
  field->wire = (WireType)wire;
  field->value = take_number(c, &field->rest, wire == WIRE_BYTES ? WIRE_VARINT : field->wire);
  if (wire == WIRE_BYTES) field->bytes = take_bytes(c, &field->rest, field->value);
  return true;
}

static void expect_wire(Ctx *c, const WireField *field, WireType wire) {
  if (field->wire != wire) damaged(c, "a field has the wrong encoding");
}

Bytes wire_bytes(Ctx *c, const WireField *field) {
  expect_wire(c, field, WIRE_BYTES);
  return field->bytes;
}

int64_t wire_int(Ctx *c, const WireField *field) {
  expect_wire(c, field, WIRE_VARINT);
  return (int64_t)field->value;
}

Ref wire_string(Ctx *c, const WireField *field) {
  const Bytes bytes = wire_bytes(c, field);
  return str_sized(c, bytes.data, bytes.size);
}

Bytes wire_find(Ctx *c, Bytes message, int number) {
  Bytes found = {0};
  EACH_FIELD (c, f, message)
    if (f.number == number) found = wire_bytes(c, &f);
  return found;
}

// To merge messages is to join their bytes.
Bytes wire_message(Ctx *c, Bytes message, int number) {
  Bytes last = {0};
  size_t size = 0;
  EACH_FIELD (c, f, message)
    if (f.number == number) size += (last = wire_bytes(c, &f)).size;
  if (size == last.size) return last;
  char *joined = alloc_kept(c, size, 1), *at = joined;
  EACH_FIELD (c, f, message)
    if (f.number == number) at = (char *)memcpy(at, f.bytes.data, f.bytes.size) + f.bytes.size;
  return (Bytes){joined, size};
}

bool next_wire_number(Ctx *c, WireField *field, WireType wire, uint64_t *value) {
  if (field->wire == WIRE_BYTES) {
    if (!field->bytes.size) return false;
    *value = take_number(c, &field->bytes, wire);
    return true;
  }
  expect_wire(c, field, wire);
  *value = field->value;
  field->wire = WIRE_BYTES;
  field->bytes.size = 0;
  return true;
}
