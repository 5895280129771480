// The kernels of one CUDA source, as ptx/translator.py writes them.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "memory.h"

namespace tf_opkit::simulator {

struct Exchange;
struct Step;

// Does an instruction's work for the active lanes of a warp.
using Operation = std::function<void(const Step&)>;

struct Instruction {
  enum Flow : uint8_t {
    kNext,
    kBranch,
    kCall,
    kReturn,
    kExit,
    kBarrier,     // It waits for the block.
    kCollective,  // It waits for lanes of the warp.
  };
  // How uninitialized lanes propagate from its inputs to its outputs.
  enum Spread : uint8_t { kIfAny, kIfAll, kAsAnd, kAsOr, kAsSelect, kByItself };

  std::string opcode;
  int line;
  int guard;  // The row of its predicate, or -1.
  bool is_negated;
  std::vector<int> outputs, inputs;  // Rows.
  std::vector<int64_t> numbers;

  Flow flow = kNext;
  Spread spread = kIfAny;
  Operation operation;
  std::function<void(Exchange&)> exchange;  // A collective's operation.
  int members = -1;  // For a collective, the row of its mask, if it has one.
  enum Reduction : uint8_t { kNone, kCount, kAll, kAny } reduction = kNone;
  bool is_aligned = false;  // Whether all threads must reach this barrier.
  bool only_arrives = false;
};

// A value that is known once the program is in memory.
struct Constant {
  std::string kind;
  size_t index;
  uint64_t addend;
};

struct Function {
  struct Parameter {
    size_t offset, size;
  };

  // What ptxas reports.
  struct Resources {
    size_t registers, stack_bytes, spill_store_bytes, spill_load_bytes;
  };

  std::string name;
  bool is_kernel;
  size_t max_threads, shared_bytes, local_bytes, param_bytes, rows;
  Resources resources = {};
  std::vector<Parameter> parameters, results;
  std::string_view text;  // Empty if it is only declared.

  // These are filled in by `Program::Decode`.
  std::vector<std::pair<int, Constant>> constants;
  std::vector<Instruction> code;

  size_t max_dynamic_bytes = 0;  // As cudaFuncSetAttribute allows.
};

// Thrown for what the simulator does not have.
struct Unsupported {
  std::string what;
};

class Program {
 public:
  struct Variable {
    std::string name;
    size_t size;
    std::string_view hex;
    std::vector<std::pair<size_t, Constant>> addresses;
    Allocation* memory = nullptr;
    bool is_constant = false;
  };
  struct SharedVariable {
    std::string name;
    size_t size;
  };

  static bool IsProgram(const char* text);

  // `text` must outlive the Program.
  explicit Program(const char* text);

  // Both return null if there is none.
  Function* FindFunction(std::string_view name);
  Variable* FindVariable(std::string_view name);

  // Makes a function ready to run, once.
  void Decode(Function& function);

  // Returns a variable's memory, and allocates and initializes it on first use.
  Allocation& MemoryOf(Variable& variable,
                       Allocation::Kind kind = Allocation::kVariable);

  // `depth` is the call depth of the frame that uses the constant.
  uint64_t ValueOf(const Constant& constant, int depth);

  // Returns a line's file and number. For a line in a library's header, it
  // returns the user code into which that was inlined. If there is none, it
  // returns the library's line, or "" with `only_own`.
  std::string Place(int line, bool only_own = false) const;

  // Returns a 15-bit id for a line with a memory access, or 0 if ids run out.
  uint32_t NewSite(int line);
  int LineOfSite(uint32_t site) const { return sites_[site]; }

  int target;  // Such as 80.
  std::vector<Function> functions;
  std::vector<SharedVariable> shared;

 private:
  struct Line {
    int file, number, caller;
  };

  std::vector<std::string> files_;
  std::vector<Line> lines_ = {{}};
  std::vector<int> sites_ = {0};
  std::map<int, uint32_t> site_of_line_;
  std::vector<Variable> variables_;
};

// Within its window, each shared variable gets 2^kShareBits addresses, and the
// local or param memory of each call depth gets 2^kFrameBits. The data starts
// after a margin, so that negative offsets are caught.
inline constexpr int kShareBits = 19, kFrameBits = 22;
inline constexpr Address kShareMargin = 1 << 17, kFrameMargin = 1 << 20;

// Returns a demangled name without its parameters and template arguments.
std::string ShortName(const std::string& mangled);

}  // namespace tf_opkit::simulator
