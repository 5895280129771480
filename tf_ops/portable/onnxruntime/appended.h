// Loads the library that onnxruntime_file.py appended to the adapter's file.

#ifndef TF_OPS_PORTABLE_ONNXRUNTIME_APPENDED_H_
#define TF_OPS_PORTABLE_ONNXRUNTIME_APPENDED_H_

#include <cerrno>
#include <fcntl.h>
#include <string>
#include <unistd.h>

#include "opkit/op.h"

#if defined(__GLIBC__) && defined(__x86_64__)
__asm__(".symver dlerror,dlerror@GLIBC_2.2.5");
#elif defined(__GLIBC__) && defined(__aarch64__)
__asm__(".symver dlerror,dlerror@GLIBC_2.17");
#endif

namespace opkit::internal::onnxruntime {

struct File {
  ~File() {
    if (number >= 0) close(number);
  }
  const int number;
};

// Returns its handle. The dynamic linker takes only a whole file, so this
// writes one, whose name keeps the ops from any TensorFlow in the process.
inline Handle LoadAppended(Text adapter) {
  const File from = {open(adapter, O_RDONLY | O_CLOEXEC)};
  struct {
    int64_t size;
    char mark[8];
  } trailer = {};
  const off_t end = lseek(from.number, -off_t{sizeof trailer}, SEEK_END);
  if (read(from.number, &trailer, sizeof trailer) != sizeof trailer ||
      std::memcmp(trailer.mark, "OPKITOPS", 8) || trailer.size > end) {
    Fail(Code::kNotFound, adapter,
         " has no ops. Use a file from `opkit build --onnxruntime` or "
         "get_library_path(), and do not strip or patch it");
  }
  Text folder = std::getenv("TMPDIR");
  std::string copy = folder && *folder ? folder : "/tmp";
  copy += "/opkit-XXXXXX" OPKIT_WITHOUT_TENSORFLOW;
  const File to = {
      mkostemps(copy.data(), sizeof OPKIT_WITHOUT_TENSORFLOW - 1, O_CLOEXEC)};
  bool is_written = to.number >= 0;
  char block[1 << 14];
  for (off_t left = trailer.size, size; is_written && left > 0; left -= size) {
    size =
        pread(from.number, block, Min(left, off_t{sizeof block}), end - left);
    is_written = size > 0 && write(to.number, block, size) == size;
  }
  Handle library = is_written ? dlopen(copy.c_str(), RTLD_NOW) : nullptr;
  Text cause = library ? "" : is_written ? dlerror() : std::strerror(errno);
  if (to.number >= 0) unlink(copy.c_str());
  if (!library) {
    Fail(Code::kInternal, "Cannot load the ops of ", adapter, " as ", copy,
         ": ", cause,
         ". TMPDIR must have room and let code run, and LD_LIBRARY_PATH must "
         "have any shared library that the ops need");
  }
  // Otherwise each session could load the adapter, and so the ops, again.
  dlopen(adapter, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return library;
}

}  // namespace opkit::internal::onnxruntime

#endif  // TF_OPS_PORTABLE_ONNXRUNTIME_APPENDED_H_
