// The offsets are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "formats/npz.h"

#include "formats/npy.h"
#include "os/runtime/system.h"

enum { END_BYTES = 22, ENTRY_BYTES = 46, HEADER_BYTES = 30, STORED = 0, DEFLATED = 8 };
enum { MOST_DEFLATE_RATIO = 1032 };

typedef struct {
  Ctx *c;
  const char *path;
  Mapping file;
} Archive;

static _Noreturn void damaged(const Archive *a, const char *why) {
  fail(a->c, "'%s' is not a valid .npz file: %s", a->path, why);
}

static Mapping part(const Archive *a, uint64_t at, uint64_t size) {
  if (at > a->file.size || size > a->file.size - at) damaged(a, "it is cut short");
  return (Mapping){a->file.data + at, (size_t)size};
}

static uint64_t number(const Archive *a, uint64_t at, size_t width) {
  uint64_t value = 0;
  memcpy(&value, part(a, at, width).data, width);
  return value;
}

// zlib's z_stream and functions, so that only those who compress their inputs need zlib.
typedef struct {
  const char *next_in;
  unsigned avail_in;
  unsigned long total_in;
  char *next_out;
  unsigned avail_out;
  unsigned long total_out;
  void *private_pointers[5];
  int data_type;
  unsigned long adler, reserved;
} ZStream;
enum { Z_STREAM_END = 1, Z_FINISH = 4, RAW_DEFLATE = -15 };

static Mapping inflated(const Archive *a, Mapping packed, uint64_t size) {
  struct {
    int (*begin)(ZStream *, int window_bits, const char *version, int stream_size);
    int (*inflate)(ZStream *, int flush);
    int (*end)(ZStream *);
  } zlib;
  if (!rt_load_api(RT_ZLIB_LIBRARIES, "inflateInit2_ inflate inflateEnd ", &zlib))
    fail(a->c, "'%s' is compressed, and zlib is not installed; write it with numpy.savez", a->path);
  if (size / MOST_DEFLATE_RATIO > packed.size) damaged(a, "an array's size is impossible");
  char *data = alloc_kept(a->c, (size_t)size + 1, 1);
  ZStream stream = {.next_in = packed.data,
                    .avail_in = (unsigned)packed.size,
                    .next_out = data,
                    .avail_out = (unsigned)size};
  if (zlib.begin(&stream, RAW_DEFLATE, "1", sizeof stream)) fail(a->c, "zlib cannot be started");
  const bool whole = zlib.inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
  zlib.end(&stream);
  if (!whole) damaged(a, "an array cannot be unpacked");
  return (Mapping){data, (size_t)size};
}

// `entry` is the place of the array's record in the archive's directory.
static Array read_entry(const Archive *a, uint64_t entry) {
  if (memcmp(part(a, entry, ENTRY_BYTES).data, "PK\1\2", 4) != 0)
    damaged(a, "its directory is damaged");
  const uint64_t method = number(a, entry + 10, 2), packed = number(a, entry + 20, 4),
                 size = number(a, entry + 24, 4), header = number(a, entry + 42, 4);
  if (packed == UINT32_MAX || size == UINT32_MAX || header == UINT32_MAX)
    fail(a->c, "'%s' is over 2 GB; give its arrays as .npy files", a->path);
  if (method != STORED && method != DEFLATED) damaged(a, "its compression is not NumPy's");
  const Mapping member = part(a, entry + ENTRY_BYTES, number(a, entry + 28, 2));
  if (memcmp(part(a, header + HEADER_BYTES, member.size).data, member.data, member.size) != 0)
    damaged(a, "its directory does not match its contents");
  char *name = copy_kept(a->c, member.data, member.size);
  const Mapping data = part(
      a, header + HEADER_BYTES + number(a, header + 26, 2) + number(a, header + 28, 2), packed);
  Array array = parse_npy(a->c, format(a->c, "%s/%s", a->path, name),
                          method == DEFLATED ? inflated(a, data, size) : data);
  if (ends_with(name, ".npy")) name[strlen(name) - 4] = '\0';
  array.name = name;
  return array;
}

bool looks_like_zip(Mapping file) { return file.size >= 2 && memcmp(file.data, "PK", 2) == 0; }

Arrays read_npz(Ctx *c, const char *path, Mapping file) {
  const Archive a = {c, path, file};
  const uint64_t end = file.size - END_BYTES;  // NumPy writes no comment after this record
  if (memcmp(part(&a, end, END_BYTES).data, "PK\5\6", 4) != 0) damaged(&a, "it is cut short");
  Arrays arrays = {0};
  uint64_t entry = number(&a, end + 16, 4);
  for (uint64_t left = number(&a, end + 10, 2); left; left--) {
    PUSH(c, &arrays, read_entry(&a, entry));
    entry += ENTRY_BYTES + number(&a, entry + 28, 2) + number(&a, entry + 30, 2) +
             number(&a, entry + 32, 2);
  }
  return arrays;
}
