// `--emit c`: the whole model, with its runtime, as one C file in which only the descriptor is
// visible.
#include "driver/build.h"

enum { BYTES_PER_LINE = 32, LINES_PER_WRITE = 1024 };

// As a string, which compilers read many times faster than a list of numbers.
static void write_as_string(Ctx *c, const char *path, Mapping image) {
  Output *out = begin_output(c, path);
  char *text = alloc(c, LINES_PER_WRITE, 4 * BYTES_PER_LINE + 3), *at = text;
  for (size_t start = 0, lines = 1; start < image.size; start += BYTES_PER_LINE, lines++) {
    const size_t end = MIN(start + BYTES_PER_LINE, image.size);
    *at++ = '"';
    for (size_t i = start; i < end; i++) {
      const unsigned char byte = image.data[i];
      *at++ = '\\';
      for (int shift = byte > 63 ? 6 : byte > 7 ? 3 : 0; shift >= 0; shift -= 3)
        *at++ = (char)('0' + (byte >> shift & 7));
    }
    *at++ = '"';
    *at++ = '\n';
    if (lines % LINES_PER_WRITE && end < image.size) continue;
    write_output(c, out, text, at - text);
    at = text;
  }
  commit_output(c, out);
}

// Gives the C that defines them.
static const char *include_weights(Build *b, const char *stem, const char *image) {
  const char *path = format(b->c, "%s_weights.inc", stem);
  write_as_string(b->c, path, map_file_briefly(b->c, image));
  b->descriptor.weights = "linked_weights";
  return format(b->c, "_Alignas(64) static const char linked_weights[] =\n#include \"%s\"\n;",
                base_name(path));
}

static const char *libraries(const Build *b) {
  const char *threads = has_system(b) ? b->target->platform->system->thread_library : NULL;
  return threads ? format(b->c, OS_MATH_LIBRARY " %s", threads) : OS_MATH_LIBRARY;
}

static const char *cmake_lists(Build *b, const char *flags) {
  const Descriptor *d = &b->descriptor;
  const char *name = d->model.name;
  Text out = {0};
  put(b->c, &out,
      "# Use with add_subdirectory() and target_link_libraries(your_program %s).\n"
      "cmake_minimum_required(VERSION 3.13)\nproject(%s C)\n\n"
      "add_library(%s %s.c)\n"
      "target_compile_options(%s PRIVATE %s)\n"
      "target_include_directories(%s PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})\n"
      "target_link_libraries(%s PUBLIC %s)\n",
      name, name, name, name, name, flags, name, name, libraries(b));
  if (d->weights_file)
    put(b->c, &out, "configure_file(%s ${CMAKE_BINARY_DIR}/%s COPYONLY)\n", d->weights_file,
        d->weights_file);
  return text_of(&out);
}

void write_c_folder(Build *b, const char *folder, bool weights_inside) {
  Ctx *c = b->c;
  const char *name = b->descriptor.model.name, *stem = format(c, "%s/%s", folder, name);
  const char *flags = format(c, KERNEL_FLAGS " " REQUIRED_FLAGS " %s", b->target->isa->flags);
  const bool no_heap = b->options->value[OPTION_NO_HEAP];
  if (!has_system(b) && !weights_inside)
    fail(c, "this model can read no files, so its weights go inside");
  Output *image = NULL;
  if (!weights_inside) make_folders(c, folder);
  if (b->program.weight_bytes) {
    image = begin_output(
        c, format(c, "%s.weights", weights_inside ? format(c, "%s/all", b->work) : stem));
    write_weights(b, image);
    commit_output(c, image);
    if (!weights_inside) b->descriptor.weights_file = base_name(image->path);
  }
  if (no_heap) b->descriptor.workspace_bytes = measure_workspace(b, image ? image->path : NULL);
  make_folders(c, folder);
  const char *weights = image && weights_inside ? include_weights(b, stem, image->path) : "";

  CFile file = {.c = c};
  add_text(&file, "#pragma GCC diagnostic ignored \"-Wunused-function\"  // of the runtime");
  add_text(&file, "#pragma GCC diagnostic ignored \"-Wparentheses\"  // as in if ((a == b))");
  add_text(&file, format(c, "%s#define RT_API static", no_heap ? NO_HEAP_DEFINES : ""));
  add_runtime(&file);
  add_kernels(&file, &b->program, NULL, 0);
  add_text(&file, weights);
  add_host(&file, &b->program, &b->descriptor);
  write_text(c, format(c, "%s.c", stem),
             format(c,
                    "// The model '%s', written by relaxc. See %s.h, and build with:\n"
                    "//   cc %s your_program.c %s.c %s\n%s",
                    name, name, flags, name, libraries(b), text_of(&file.text)));
  write_text(c, format(c, "%s.h", stem),
             emit_header(c, &b->descriptor, embedded_text(c, "relaxc/model.h")));
  for (int i = 0; i < b->program.devices.n; i++) {  // for reading: the C file holds them too
    const DeviceCode *device = b->program.devices.at[i];
    write_text(c, format(c, "%s_%d.%s", stem, device->id, same(device->kind, "cuda") ? "cu" : "cl"),
               device_source(c, device));
  }
  write_text(c, format(c, "%s/CMakeLists.txt", folder), cmake_lists(b, flags));
}
