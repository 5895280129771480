#include <algorithm>
#include <cfenv>
#include <charconv>
#include <optional>

#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

std::optional<Type> TypeNamed(std::string_view word) {
  if (word == "pred") return Type{Type::kBits, 1, false};
  if (word == "tf32") return Type{Type::kTensorFloat, 32, false};
  const bool is_pair = word == "f16x2" || word == "bf16x2";
  if (is_pair) word.remove_suffix(2);
  if (word == "bf16") return Type{Type::kBrainFloat, 16, is_pair};
  const size_t kind = std::string_view("busf").find(word.substr(0, 1));
  for (int bits : {8, 16, 32, 64}) {
    if (kind < 4 && word.substr(1) == std::to_string(bits)) {
      return Type{static_cast<Type::Kind>(kind), bits, is_pair};
    }
  }
  return std::nullopt;
}

}  // namespace

Decoder::Decoder(Instruction& instruction, Program& program)
    : instruction(instruction), program(program) {
  std::string_view rest = instruction.opcode;
  name = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(name.size()); !rest.empty();
       rest.remove_prefix(1 + words_.back().size())) {
    words_.push_back(rest.substr(1, rest.find('.', 1) - 1));
  }
}

bool Decoder::Take(std::string_view word) {
  const auto found = std::find(words_.begin(), words_.end(), word);
  if (found == words_.end()) return false;
  words_.erase(found);
  return true;
}

int Decoder::TakeAny(std::initializer_list<std::string_view> words,
                     int otherwise) {
  for (const std::string_view& word : words) {
    if (Take(word)) return &word - words.begin();
  }
  return otherwise;
}

int Decoder::TakeOne(std::initializer_list<std::string_view> words) {
  const int index = TakeAny(words);
  Require(index >= 0);
  return index;
}

Type Decoder::TakeType() {
  for (std::string_view word : words_) {
    if (const std::optional<Type> type = TypeNamed(word)) {
      Take(word);
      return *type;
    }
  }
  throw Unsupported();
}

void Decoder::Require(bool condition) const {
  if (!condition) throw Unsupported();
}

void Decoder::RequireOperands(size_t outputs, size_t inputs) const {
  Require(instruction.outputs.size() == outputs &&
          instruction.inputs.size() == inputs);
}

bool Decoder::HasFloatType() const {
  return std::any_of(words_.begin(), words_.end(), [](std::string_view word) {
    const std::optional<Type> type = TypeNamed(word);
    return type && type->IsFloat();
  });
}

void Decoder::SetRounding(Rounding rounding) {
  if (rounding == kNearest) return;
  const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  instruction.operation = [inner = std::move(instruction.operation),
                           mode = modes[rounding]](const Step& step) {
    fesetround(mode);
    inner(step);
    fesetround(FE_TONEAREST);
  };
}

void DecodeInstruction(Instruction& instruction, Program& program) {
  try {
    Decoder decoder(instruction, program);
    decoder.Require(DecodeControl(decoder) || DecodeMemory(decoder) ||
                    DecodeCollective(decoder) || DecodeComparison(decoder) ||
                    DecodeConversion(decoder) || DecodeBits(decoder) ||
                    (decoder.HasFloatType() ? DecodeFloat(decoder)
                                            : DecodeInteger(decoder)));
    decoder.Require(decoder.IsDone());
  } catch (const Unsupported&) {
    instruction.flow = Instruction::kNext;
    instruction.spread = Instruction::kByItself;
    instruction.operation = [](const Step& step) {
      step.Stop("unsupported", *Lanes{step.lanes},
                "reaches the instruction " + step.instruction.opcode +
                    ", which the simulator does not have. Test this code on a "
                    "real GPU.");
    };
  }
}

}  // namespace tf_opkit::simulator
