#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <map>
#include <spawn.h>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

#include "findings.h"
#include "memory.h"
#include "op_scope.h"

namespace tf_opkit::simulator {
namespace {

constexpr size_t kMaxFindings = 8;

std::vector<Finding>& stray = *new std::vector<Finding>;

// Returns what a program prints, or "" if it is not installed.
std::string OutputOf(std::vector<const char*> command) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null",
                                   O_WRONLY, 0);
  command.push_back(nullptr);
  char* no_environment[] = {nullptr};
  pid_t child;
  const bool started =
      !posix_spawnp(&child, command[0], &actions, nullptr,
                    const_cast<char**>(command.data()), no_environment);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  char buffer[4096];
  while (const ssize_t n =
             TEMP_FAILURE_RETRY(read(ends[0], buffer, sizeof buffer))) {
    if (n < 0) break;
    output.append(buffer, n);
  }
  close(ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return output;
}

std::string Tidy(std::string line) {
  line = line.substr(0, line.find(" (discriminator"));
  for (std::string_view start : {"/proc/self/cwd/", "./"}) {
    if (line.rfind(start, 0) == 0) line.erase(0, start.size());
  }
  // Bazel's sandbox is gone by now.
  const size_t root = line.find("/execroot/");
  return root == line.npos ? line : line.substr(line.find('/', root + 10) + 1);
}

// Returns the line of a call, and then those that it is inlined into.
std::vector<std::string> LinesOf(void* return_address) {
  Dl_info info;
  link_map* library;
  if (!dladdr1(return_address, &info, reinterpret_cast<void**>(&library),
               RTLD_DL_LINKMAP)) {
    return {};
  }
  std::string file = library->l_name;
  if (file.empty()) file = Format("/proc/%d/exe", getpid());
  // These libraries have no line numbers, and addr2line takes seconds to find
  // that out.
  const std::string name = file.substr(file.rfind('/') + 1);
  for (const char* start :
       {"libtensorflow", "lib_pywrap", "_pywrap", "libc.", "libpython"}) {
    if (name.rfind(start, 0) == 0) return {};
  }
  const Address offset =
      reinterpret_cast<Address>(return_address) - library->l_addr - 1;
  std::istringstream output(OutputOf(
      {"addr2line", "-ie", file.c_str(), Format("%#lx", offset).c_str()}));
  std::vector<std::string> lines;
  for (std::string line; std::getline(output, line);)
    lines.push_back(Tidy(line));
  return lines;
}

}  // namespace

bool IsIgnored(const std::string& kind) {
  const char* given = getenv("OPKIT_GPU_IGNORE");
  std::string list = Format(",%s,", given ? given : "");
  std::replace(list.begin(), list.end(), ' ', ',');
  return list.find("," + kind + ",") != list.npos;
}

void Report(Finding finding) {
  const GpuLock lock;
  OpScope* op = OpScope::Current();
  std::vector<Finding>& known = op ? op->findings : stray;
  const auto is_same = [&](const Finding& other) {
    return other.kind == finding.kind && other.place == finding.place;
  };
  if (IsIgnored(finding.kind) || known.size() >= kMaxFindings ||
      std::any_of(known.begin(), known.end(), is_same)) {
    return;
  }
  if (!op) fprintf(stderr, "%s\n", Describe({finding}).c_str());
  known.push_back(std::move(finding));
}

void ReportHere(const char* kind, std::string text) {
  Report({kind, Backtrace().Place(), std::move(text)});
}

std::vector<Finding> TakeStrayFindings() {
  const GpuLock lock;
  return std::exchange(stray, {});
}

std::string Describe(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += text.empty() ? "Simulated GPU: " : "\nSimulated GPU: ";
    if (!finding.place.empty()) text += finding.place + ": ";
    text += finding.text + " [" + finding.kind + "]";
  }
  return text;
}

bool IsLibraryFile(std::string_view path) {
  for (const char* part :
       {"/tensorflow/include/", "opkit_tensorflow/", "opkit_cuda/",
        "/usr/include/", "/usr/lib/", "/include/c++/", "-linux/include/",
        "/cuda/include/", "/usr/local/cuda", "/include/cccl/", "/include/cub/",
        "/include/thrust/", "/nvidia/cu", "/sysroot/", "cudafe1.", "??",
        "tf_opkit/_simulator/", "tf_ops/streams/", "tf_ops/portable/opkit/"}) {
    if (path.find(part) != path.npos) return true;
  }
  return false;
}

Backtrace::Backtrace() : size_(backtrace(frames_, std::size(frames_))) {}

std::string Backtrace::Place() const {
  static auto& known = *new std::map<void*, std::vector<std::string>>;
  const GpuLock lock;
  bool is_after_stub = false;
  for (int i = 0; i < size_; ++i) {
    const auto [lines, is_new] = known.try_emplace(frames_[i]);
    if (is_new) lines->second = LinesOf(frames_[i]);
    for (const std::string& line : lines->second) {
      // The caller of nvcc's kernel stub is attributed to the kernel's
      // definition, so skip it.
      const bool is_stub = line.find("cudafe1.") != line.npos;
      if (std::exchange(is_after_stub, is_stub)) continue;
      if (!IsLibraryFile(line) && line.back() != '?') return line;
    }
  }
  return "";
}

std::string Format(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* made;
  const int size = vasprintf(&made, format, arguments);
  va_end(arguments);
  if (size < 0) return format;
  std::string text(made, size);
  free(made);
  return text;
}

double Setting(const char* variable, double usual) {
  const char* text = getenv(variable);
  const double value = text ? atof(text) : 0;
  return value > 0 ? value : usual;
}

// For a program without TensorFlow. Returns how many defects have been found
// since the last call, and their text. If any are never taken, the program
// exits with a failure.
OPKIT_EXPORT int opkit_take_findings(const char** text) {
  static std::string& kept = *new std::string;
  const std::vector<Finding> findings = TakeStrayFindings();
  *text = (kept = Describe(findings)).c_str();
  return findings.size();
}

__attribute__((destructor)) static void FailIfAnyAreLeft() {
  if (stray.empty()) return;
  fflush(nullptr);
  _exit(EXIT_FAILURE);
}

}  // namespace tf_opkit::simulator
