// The defects that the simulator finds, and where in the sources they are.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#define OPKIT_EXPORT extern "C" __attribute__((visibility("default")))

namespace tf_opkit::simulator {

struct Finding {
  std::string kind;   // One of the kinds that the docs list.
  std::string place;  // A file and a line, or "".
  std::string text;
};

// Adds a finding to the op that this thread is running. Outside an op, the
// finding is printed and kept for `TakeStrayFindings`. Duplicates, and the
// kinds that OPKIT_GPU_IGNORE lists, are dropped.
void Report(Finding finding);

bool IsIgnored(const std::string& kind);

std::vector<Finding> TakeStrayFindings();

// Returns one line of text for each finding.
std::string Describe(const std::vector<Finding>& findings);

// Whether a source is CUDA's, TensorFlow's, the system's or OpKit's.
bool IsLibraryFile(std::string_view path);

// The call stack at the time of its construction.
class Backtrace {
 public:
  Backtrace();

  // Returns the innermost line of user code, or "". It runs addr2line.
  std::string Place() const;

 private:
  void* frames_[32];
  int size_;
};

// Reports a defect in the calling host code.
void ReportHere(const char* kind, std::string text);

// Formats a string as printf does.
__attribute__((format(printf, 1, 2))) std::string Format(const char* format,
                                                         ...);

// Returns the positive number in an environment variable, or `usual`.
double Setting(const char* variable, double usual);

}  // namespace tf_opkit::simulator
