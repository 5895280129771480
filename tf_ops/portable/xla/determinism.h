// Whether XLA's flags ask for results that repeat.

#ifndef TF_OPS_PORTABLE_XLA_DETERMINISM_H_
#define TF_OPS_PORTABLE_XLA_DETERMINISM_H_

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "opkit/abi.h"

namespace opkit::internal::xla {

// XLA_FLAGS holds either the flags or the name of a file of them.
inline std::string Flags() {
  const char* given = std::getenv("XLA_FLAGS");
  std::string flags = given ? given : "";
  if (flags[flags.size() ? std::strspn(given, " \t\r\n") : 0] == '-')
    return flags;
  if (FILE* file = std::fopen(flags.c_str(), "r")) {
    flags.clear();
    for (int c; (c = std::getc(file)) != EOF;) flags += static_cast<char>(c);
    std::fclose(file);
  }
  return flags;
}

// The last mention of a flag counts.
inline bool IsSet(const std::string& flags, const char* flag) {
  const size_t at = flags.rfind(flag);
  if (at == flags.npos) return false;
  const char* value = flags.c_str() + at + std::strlen(flag);
  return *value != '=' ||
         !std::strchr("fF0", value[1 + std::strspn(value + 1, "'\"")]);
}

// Like XLA, it reads the flags once.
inline int FlagsNeedDeterminism(OpkitHost*) {
  static const bool is_needed =
      IsSet(Flags(), "--xla_gpu_deterministic_ops") ||
      IsSet(Flags(), "--xla_gpu_exclude_nondeterministic_ops");
  return is_needed;
}

}  // namespace opkit::internal::xla

#endif  // TF_OPS_PORTABLE_XLA_DETERMINISM_H_
