// Turns an opcode into an operation. Each family of instructions has a file.
//
// The decoder must consume every dot-separated word of an opcode. An
// instruction with any word left over is reported as unsupported when a thread
// reaches it, so a modifier is never silently ignored.

#pragma once

#include <cstring>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

#include "machine.h"

namespace tf_opkit::simulator {

struct Type {
  enum Kind { kBits, kUnsigned, kSigned, kFloat, kBrainFloat, kTensorFloat };

  bool IsFloat() const { return kind >= kFloat; }
  uint64_t Mask() const { return ~uint64_t{0} >> (64 - bits); }

  Kind kind;
  int bits;  // 1 for a predicate.
  bool is_pair;
};

// Widens an integer of a type to 64 bits.
struct Extend {
  explicit Extend(Type type)
      : mask(type.Mask()),
        sign(uint64_t{type.kind == Type::kSigned} << (type.bits - 1)) {}
  uint64_t operator()(uint64_t x) const { return ((x & mask) ^ sign) - sign; }

  uint64_t mask, sign;
};

// In the order of the modifiers .rn, .rz, .rm, .rp and .rna.
enum Rounding { kNearest, kTowardZero, kDown, kUp, kNearestAway };

template <typename T>
T FromBits(uint64_t bits) {
  const std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> own = bits;
  T value;
  memcpy(&value, &own, sizeof value);
  return value;
}

template <typename T>
uint64_t BitsOf(T value) {
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

class Decoder {
 public:
  Decoder(Instruction& instruction, Program& program);

  // Consumes a word, and returns whether the opcode had it.
  bool Take(std::string_view word);

  // Consumes one of `words`, and returns its index, or else `otherwise`.
  int TakeAny(std::initializer_list<std::string_view> words,
              int otherwise = -1);

  // These throw Unsupported.
  int TakeOne(std::initializer_list<std::string_view> words);
  Type TakeType();
  void Require(bool condition) const;
  void RequireOperands(size_t outputs, size_t inputs) const;

  bool HasFloatType() const;
  bool IsDone() const { return words_.empty(); }

  // Sets the operation to `function` of each lane's inputs, of which it takes
  // as many as it has parameters.
  template <typename F>
  void Lanewise(F function);

  // Makes the operation run with the CPU in that rounding mode.
  void SetRounding(Rounding rounding);

  Instruction& instruction;
  Program& program;
  std::string_view name;  // The opcode's first word.

 private:
  std::vector<std::string_view> words_;
};

void DecodeInstruction(Instruction& instruction, Program& program);

// Each returns whether the instruction is of its family.
bool DecodeBits(Decoder& decoder);
bool DecodeCollective(Decoder& decoder);
bool DecodeComparison(Decoder& decoder);
bool DecodeControl(Decoder& decoder);
bool DecodeConversion(Decoder& decoder);
bool DecodeFloat(Decoder& decoder);
bool DecodeInteger(Decoder& decoder);
bool DecodeMemory(Decoder& decoder);

namespace internal {

#ifdef __x86_64__
template <typename F>
[[gnu::target("avx2,fma"), gnu::flatten]] void RunWithAvx2(const F& operation,
                                                           const Step& step) {
  operation(step);
}
#endif

}  // namespace internal

// Returns `operation`, compiled for wider vectors if this CPU has them.
template <typename F>
Operation Vectorized(F operation) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return [operation](const Step& step) {
      internal::RunWithAvx2(operation, step);
    };
  }
#endif
  return operation;
}

namespace internal {

template <typename F, typename... Inputs>
void EachLane(const F function, LaneMask lanes, uint64_t* output,
              const Inputs*... inputs) {
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
#pragma GCC ivdep  // An output can be an input, but not at an offset.
    for (int lane = 0; lane < kWarpSize; ++lane) {
      output[lane] = function(inputs[lane]...);
    }
  } else {
    for (int lane : Lanes{lanes}) output[lane] = function(inputs[lane]...);
  }
}

template <typename F, size_t... kInputs>
void SetLanewise(Decoder& decoder, F function,
                 std::index_sequence<kInputs...>) {
  if constexpr (std::is_invocable_v<F, decltype(uint64_t{kInputs})...>) {
    decoder.RequireOperands(1, sizeof...(kInputs));
    decoder.instruction.operation = Vectorized([function](const Step& step) {
      EachLane(function, step.lanes, step.Output(0).values,
               step.Input(kInputs).values...);
    });
  } else {
    SetLanewise(decoder, function,
                std::make_index_sequence<sizeof...(kInputs) + 1>());
  }
}

}  // namespace internal

template <typename F>
void Decoder::Lanewise(F function) {
  internal::SetLanewise(*this, function, std::make_index_sequence<1>());
}

}  // namespace tf_opkit::simulator
