// The defects that the simulator finds, and where in the sources they are.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#define OPKIT_EXPORT extern "C" __attribute__((visibility("default")))

namespace tf_opkit::simulator {

struct Finding {
  std::string kind;   // One of those that docs/classic.md lists.
  std::string place;  // A file and a line, or "".
  std::string text;
};

// Gives a finding to the op that this thread runs. Outside any, it is printed
// and kept for `TakeStrayFindings`. Repeats, and the kinds that
// OPKIT_GPU_IGNORE lists, are dropped.
void Report(Finding finding);

bool IsIgnored(const std::string& kind);

std::vector<Finding> TakeStrayFindings();

// Returns a line for each.
std::string Describe(const std::vector<Finding>& findings);

// Whether a source is CUDA's, TensorFlow's, the system's or the simulator's.
bool IsLibraryFile(std::string_view path);

// The calls that led to its construction.
class Backtrace {
 public:
  Backtrace();

  // Returns the innermost line that is no library's, or "". It runs addr2line.
  std::string Place() const;

 private:
  void* frames_[32];
  int size_;
};

// Reports a defect of the host code that is calling.
void ReportHere(const char* kind, std::string text);

// As printf.
__attribute__((format(printf, 1, 2))) std::string Format(const char* format,
                                                         ...);

// Returns the positive number in an environment variable, or `usual`.
double Setting(const char* variable, double usual);

}  // namespace tf_opkit::simulator
