#include <charconv>
#include <cstring>
#include <cxxabi.h>

#include "decoder.h"
#include "program.h"

namespace tf_opkit::simulator {
namespace {

constexpr std::string_view kStart = "opkit-program ";

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool AtEnd() {
    while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\n')) Take(1);
    return rest_.empty();
  }

  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view Word() {
    AtEnd();
    return Take(rest_.find_first_of(" \n"));
  }

  std::string_view RestOfLine() {
    Take(1);
    return Take(rest_.find('\n'));
  }

  template <typename T = size_t>
  T Number() {
    const std::string_view word = Word();
    T value = 0;
    std::from_chars(word.data(), word.data() + word.size(), value);
    return value;
  }

  template <typename T>
  std::vector<T> Numbers() {
    std::vector<T> numbers(Number());
    for (T& number : numbers) number = Number<T>();
    return numbers;
  }

  Constant ReadConstant() { return {std::string(Word()), Number(), Number()}; }

  std::vector<Function::Parameter> Parameters() {
    std::vector<Function::Parameter> parameters(Number());
    for (auto& parameter : parameters) parameter = {Number(), Number()};
    return parameters;
  }

 private:
  std::string_view rest_;
};

Function ReadFunction(Reader& reader) {
  Function function;
  function.name = reader.Word();
  function.is_kernel = reader.Number();
  for (size_t* field :
       {&function.max_threads, &function.shared_bytes, &function.local_bytes,
        &function.param_bytes, &function.rows}) {
    *field = reader.Number();
  }
  function.parameters = reader.Parameters();
  function.results = reader.Parameters();
  const size_t length = reader.Number();
  reader.Take(1);
  function.text = reader.Take(length);
  return function;
}

// Finds the loads of a kernel's parameters and sizes, and the conversions of
// those pointers, which are much of a small kernel.
void MarkInvariants(Function& function) {
  std::vector<int> writers(function.rows);
  std::vector<bool> is_invariant(function.rows);
  for (const Instruction& instruction : function.code) {
    for (int row : instruction.outputs) ++writers[row];
  }
  for (Instruction& instruction : function.code) {
    const auto is = [&](const char* start) {
      return instruction.opcode.rfind(start, 0) == 0;
    };
    if (instruction.guard >= 0 || instruction.outputs.size() != 1 ||
        writers[instruction.outputs[0]] > 1) {
      continue;
    }
    is_invariant[instruction.outputs[0]] = instruction.is_invariant =
        is("ld.argument") || is("special.ntid") || is("special.nctaid") ||
        (is("cvta") && is_invariant[instruction.inputs.at(0)]);
  }
}

}  // namespace

bool Program::IsProgram(const char* text) {
  return !strncmp(text, kStart.data(), kStart.size());
}

Program::Program(const char* text) {
  Reader reader(text + kStart.size());
  target = reader.Number();
  while (!reader.AtEnd()) {
    const std::string_view item = reader.Word();
    if (item == "file") {
      files_.emplace_back(reader.RestOfLine());
    } else if (item == "line") {
      lines_.push_back(
          {reader.Number<int>(), reader.Number<int>(), reader.Number<int>()});
    } else if (item == "shared") {
      shared.push_back({std::string(reader.Word()), reader.Number()});
    } else if (item == "variable") {
      Variable variable{std::string(reader.Word()),
                        reader.Number(),
                        reader.Word().substr(1),
                        {}};
      variable.addresses.resize(reader.Number());
      for (auto& address : variable.addresses) {
        address = {reader.Number(), reader.ReadConstant()};
      }
      variables_.push_back(std::move(variable));
    } else if (item == "read-only") {
      variables_[reader.Number()].is_constant = true;
    } else if (item == "resources") {
      functions.back().resources = {reader.Number(), reader.Number(),
                                    reader.Number(), reader.Number()};
    } else {
      functions.push_back(ReadFunction(reader));
    }
  }
}

Function* Program::FindFunction(std::string_view name) {
  for (Function& function : functions) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

Program::Variable* Program::FindVariable(std::string_view name) {
  for (Variable& variable : variables_) {
    if (variable.name == name) return &variable;
  }
  return nullptr;
}

void Program::Decode(Function& function) {
  if (!function.code.empty()) return;
  for (Reader reader(function.text); !reader.AtEnd();) {
    const std::string_view word = reader.Word();
    if (word == "constant") {
      const int row = reader.Number();
      function.constants.emplace_back(row, reader.ReadConstant());
      continue;
    }
    Instruction& instruction = function.code.emplace_back();
    instruction.opcode = word;
    instruction.line = reader.Number();
    instruction.guard = reader.Number<int>();
    instruction.is_negated = reader.Number();
    instruction.outputs = reader.Numbers<int>();
    instruction.inputs = reader.Numbers<int>();
    instruction.numbers = reader.Numbers<int64_t>();
    DecodeInstruction(instruction, *this);
  }
  MarkInvariants(function);
}

Allocation& Program::MemoryOf(Variable& variable, Allocation::Kind kind) {
  if (variable.memory) return *variable.memory;
  const std::string name = "the variable " + ShortName(variable.name);
  for (const auto& [offset, address] : variable.addresses) {
    if (address.kind == "unknown") throw Unsupported{"the value of " + name};
  }
  Allocation* memory = variable.memory = Allocate(kind, variable.size, name);
  if (!memory) throw std::bad_alloc();
  if (variable.is_constant) memory->space = Region::kReadOnly;
  memset(memory->states.get(), kSet, variable.size);
  for (size_t i = 0; i < variable.hex.size() / 2; ++i) {
    const char* digits = &variable.hex[2 * i];
    std::from_chars(digits, digits + 2,
                    reinterpret_cast<uint8_t&>(memory->data[i]), 16);
  }
  for (const auto& [offset, address] : variable.addresses) {
    const uint64_t value = ValueOf(address, 0);
    memcpy(memory->data + offset, &value, sizeof value);
  }
  return *memory;
}

uint64_t Program::ValueOf(const Constant& constant, int depth) {
  const auto& [kind, index, addend] = constant;
  if (kind == "number") return addend;
  if (kind == "variable") return MemoryOf(variables_[index]).base + addend;
  if (kind == "function") return StartOf(Window::kFunction) + index;
  if (kind == "argument") return StartOf(Window::kArgument) + addend;
  if (kind == "shared") {
    if ((index + 1) >> (32 - kShareBits)) {
      throw Unsupported{"room for so many shared variables in one source"};
    }
    return ((index + 1) << kShareBits) + kShareMargin + addend;
  }
  return StartOf(kind == "local" ? Window::kLocal : Window::kParam) +
         (Address(depth) << kFrameBits) + kFrameMargin + addend;
}

std::string Program::Place(int line, bool only_own) const {
  std::string innermost;
  for (; line; line = lines_[line].caller) {
    const Line& at = lines_[line];
    if (at.file < 0 || !at.number) continue;
    std::string place = files_[at.file] + ":" + std::to_string(at.number);
    if (!IsLibraryFile(place)) return place;
    if (innermost.empty()) innermost = place;
  }
  return only_own ? "" : innermost;
}

uint32_t Program::NewSite(int line) {
  uint32_t& site = site_of_line_[line];
  if (!site && !(sites_.size() >> 15)) {
    site = sites_.size();
    sites_.push_back(line);
  }
  return site;
}

std::string ShortName(const std::string& mangled) {
  char* full =
      mangled.rfind("_Z", 0)
          ? nullptr
          : abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr);
  if (!full) {
    // nvcc's names with a lambda do not demangle. Take the last of "_ZN1a1bI".
    std::string name = mangled;
    char* at = const_cast<char*>(mangled.c_str());
    at += mangled.rfind("_Z", 0) ? mangled.size() : 2 + (at[2] == 'N');
    for (size_t size; (size = strtoul(at, &at, 10)) && size <= strlen(at);
         at += size) {
      name.assign(at, size);
    }
    return name;
  }
  std::string name;
  int depth = 0;
  for (const char* c = full; *c; ++c) {
    depth += *c == '<' || *c == '(';
    if (!depth) name = *c == ' ' || *c == ':' ? "" : name + *c;
    depth -= *c == '>' || *c == ')';
  }
  free(full);
  return name.empty() ? mangled : name;
}

}  // namespace tf_opkit::simulator
