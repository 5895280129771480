// Orders the work of other binaries, such as cuBLAS, with the ops' streams.
//
// A new handle of an NVIDIA library uses the default stream, and those
// libraries do not go through our copy of the CUDA runtime. So when this op
// library is loaded, its calls to them are redirected here, and are fenced
// while any handle may be on the default stream.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdint>
#include <dlfcn.h>
#include <initializer_list>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "imports.h"
#include "op_streams.h"

namespace tf_opkit::streams {
namespace {

using Names = std::initializer_list<std::string_view>;

bool StartsWithAny(std::string_view text, Names starts) {
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) {
    return text.substr(0, start.size()) == start;
  });
}

// On these architectures, a call's first integer arguments and first 8
// floating-point arguments go in separate registers, and the rest go in words
// on the stack. So one signature can forward any call.
#if defined(__x86_64__) || defined(__aarch64__)

constexpr size_t kMaxWords = 40;
constexpr size_t kMaxFunctions = 256;  // As in _binary/gpu_handles.py.

bool ContainsAny(std::string_view text, Names parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return text.find(part) != text.npos;
  });
}

// The handles of one of NVIDIA's libraries.
class Handles {
 public:
  // True until some handle is given a stream, as there may be a handle whose
  // creation we did not see, as in the legacy cuBLAS API.
  bool MayUseDefault() const { return !all_have_streams_; }

  void NoteStream(uintptr_t handle, cudaStream_t stream) {
    const std::lock_guard lock(mutex_);
    if (!stream || stream == cudaStreamLegacy ||
        stream == cudaStreamPerThread) {
      on_default_.insert(handle);
    } else {
      on_default_.erase(handle);
    }
    all_have_streams_ = on_default_.empty();
  }

  void Forget(uintptr_t handle) {
    const std::lock_guard lock(mutex_);
    on_default_.erase(handle);
  }

 private:
  std::mutex mutex_;
  std::set<uintptr_t> on_default_;
  std::atomic<bool> all_have_streams_ = false;
};

// Returns null unless a function may work on a handle's stream.
Handles* HandlesOf(std::string_view name) {
  static constexpr std::string_view kLibraries[] = {
      "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse"};
  // Static destructors may use them.
  static auto* const all = new Handles[std::size(kLibraries)];
  for (size_t i = 0; i < std::size(kLibraries); ++i) {
    if (!StartsWithAny(name, {kLibraries[i]})) continue;
    const std::string_view rest = name.substr(kLibraries[i].size());
    // Each call of cuBLASLt names its stream.
    return rest >= "A" && rest < "[" && !StartsWithAny(rest, {"Lt"}) &&
                   !ContainsAny(rest, {"GetError", "GetVersion"})
               ? &all[i]
               : nullptr;
  }
  return nullptr;
}

enum class Kind { kCreate, kSetStream, kDestroy, kOnDefault, kOther };

Kind KindOf(std::string_view name) {
  for (std::string_view create :
       {"cublasCreate_v2", "cudnnCreate", "cufftCreate",
        "curandCreateGenerator", "cusolverDnCreate", "cusolverSpCreate",
        "cusparseCreate"}) {
    if (name == create) return Kind::kCreate;
  }
  if (StartsWithAny(name, {"cufftPlan"})) return Kind::kCreate;
  if (ContainsAny(name, {"SetStream"})) return Kind::kSetStream;
  if (ContainsAny(name, {"Destroy"})) return Kind::kDestroy;
  if (StartsWithAny(name, {"cublasGetMatrix", "cublasGetVector",
                           "cublasSetMatrix", "cublasSetVector"}) &&
      !ContainsAny(name, {"Async"})) {
    return Kind::kOnDefault;
  }
  return Kind::kOther;
}

struct Function {
  void* real;
  Handles* handles;
  Kind kind;
  bool has_int_handles;
};

// Notes what a call that succeeded did to the handle in its first argument.
void Note(const Function& function, uintptr_t first, uintptr_t second) {
  if (function.kind == Kind::kCreate) {
    first = function.has_int_handles ? *reinterpret_cast<uint32_t*>(first)
                                     : *reinterpret_cast<uintptr_t*>(first);
    second = 0;
  }
  if (function.has_int_handles) first = static_cast<uint32_t>(first);
  if (function.kind == Kind::kDestroy) {
    function.handles->Forget(first);
  } else if (function.kind == Kind::kCreate ||
             function.kind == Kind::kSetStream) {
    function.handles->NoteStream(first, reinterpret_cast<cudaStream_t>(second));
  }
}

// The floating-point return registers.
struct Floats {
  double first, second;
};

template <size_t>
using Word = uintptr_t;

#define FLOATS(type) \
  type f0, type f1, type f2, type f3, type f4, type f5, type f6, type f7

// It reads more words than the caller passed, so ASan is off. A fence's error
// is left for cudaGetLastError.
template <typename Result, size_t... kWord>
__attribute__((noinline, no_sanitize_address)) Result
Forward(const Function& function, FLOATS(double), va_list rest,
        std::index_sequence<kWord...>) {
  uintptr_t words[kMaxWords];
  for (uintptr_t& word : words) word = va_arg(rest, uintptr_t);
  const bool is_fenced = (function.kind == Kind::kOnDefault ||
                          (function.kind != Kind::kSetStream &&
                           function.handles->MayUseDefault())) &&
                         !IsOpCaptured();
  if (is_fenced) DefaultWaitsForOps();
  const Result result =
      reinterpret_cast<Result (*)(FLOATS(double), Word<kWord>...)>(
          function.real)(f0, f1, f2, f3, f4, f5, f6, f7, words[kWord]...);
  if (is_fenced) OpsWaitForDefault();
  if constexpr (std::is_integral_v<Result>) {
    if (!static_cast<int>(result)) Note(function, words[0], words[1]);
  }
  return result;
}

template <typename Result>
Function functions[kMaxFunctions];

template <typename Result, size_t kIndex>
Result StandIn(FLOATS(double), ...) {
  va_list rest;
  va_start(rest, f7);
  const Result result =
      Forward<Result>(functions<Result>[kIndex], f0, f1, f2, f3, f4, f5, f6, f7,
                      rest, std::make_index_sequence<kMaxWords>());
  va_end(rest);
  return result;
}

// Returns a wrapper for `function`, or the real function if all wrappers are
// taken.
template <typename Result, size_t... kIndex>
void* StandInFor(const Function& function, std::index_sequence<kIndex...>) {
  static constexpr std::array kStandIns = {StandIn<Result, kIndex>...};
  for (size_t i = 0; i < kStandIns.size(); ++i) {
    Function& known = functions<Result>[i];
    if (!known.real) known = function;
    if (known.real == function.real)
      return reinterpret_cast<void*>(kStandIns[i]);
  }
  return function.real;
}

// Whether it is one of the 14 legacy cuBLAS functions that return their result.
bool ReturnsFloats(std::string_view name) {
  const std::string_view end = name.substr(name.size() - 4);
  return StartsWithAny(name, {"cublas"}) &&
         ContainsAny(end, {"asum", "dot", "nrm2"});
}

// Runs before the library's own initializers. The build looks for this section.
__attribute__((constructor(101), section(".opkit_fences"))) void Redirect() {
  for (const imports::Symbol& symbol : imports::Symbols()) {
    Handles* handles = HandlesOf(symbol.name);
    // RTLD_DEFAULT also searches the libraries that this library links to.
    void* real = handles ? dlsym(RTLD_DEFAULT, symbol.name) : nullptr;
    if (!real) continue;
    const Function function = {real, handles, KindOf(symbol.name),
                               StartsWithAny(symbol.name, {"cufft"})};
    imports::Redirect(
        symbol,
        ReturnsFloats(symbol.name)
            ? StandInFor<Floats>(function, std::make_index_sequence<14>())
            : StandInFor<uintptr_t>(function,
                                    std::make_index_sequence<kMaxFunctions>()));
  }
}

#endif

}  // namespace

bool CallsOtherGpuCode() {
  for (std::string_view name : imports::Libraries()) {
    if (!StartsWithAny(
            name, {"ld-", "libabsl", "libasan", "libc.", "libc++", "libcudart",
                   "libdl.", "libgcc_s", "libgomp", "libm.", "libomp",
                   "libprotobuf", "libpthread.", "librt.", "libstdc++",
                   "libtensorflow_", "libubsan"})) {
      return true;
    }
  }
  // TensorFlow exports these too, so they can be called with no other library.
  const char* names = imports::At<char>(imports::Dynamic(DT_STRTAB));
  for (size_t at = 0, size = imports::Dynamic(DT_STRSZ); at < size;) {
    const std::string_view name = names + at;
    if (StartsWithAny(name, {"cuLaunch", "cuMem", "cublas", "cudnn", "cufft",
                             "curand", "cusolver", "cusparse", "nccl"})) {
      return true;
    }
    at += name.size() + 1;
  }
  return false;
}

}  // namespace tf_opkit::streams
