// Reads the attrs of a model's node, which onnx_node.py describes.

#ifndef TF_OPS_PORTABLE_ONNXRUNTIME_MODEL_ATTRS_H_
#define TF_OPS_PORTABLE_ONNXRUNTIME_MODEL_ATTRS_H_

#include <locale.h>
#include <string>
#include <string_view>
#include <vector>

#include "opkit/op.h"
#include "opkit/private/node_def.h"

namespace opkit::internal::onnxruntime {

constexpr char kAttr[] = "opkit_attrs";

class ModelAttrs : public NodeAttrs {
 public:
  // `text` is the value of kAttr.
  ModelAttrs(const OpkitOp& op, std::string_view text) {
    const Bytes node_def = Decoded(text);
    ReadNode(op, node_def);
    bool is_given[kOpkitMaxSpecs] = {};
    for (Fields entries(node_def); entries.Find(5);) {
      Fields key(entries.bytes);
      Require(key.Find(1), kDamaged);
      const int index = IndexOf(op, kOpkitAttr, key.bytes);
      Require(index >= 0, "The model has the attr ", key.bytes,
              ", and this build of the op does not", kWayOut);
      Require(IsOfKind(entries.bytes, *op.specs[kOpkitAttr][index]) &&
                  attrs[index].count >= 0,
              "The model's attr ", key.bytes, " is no \"",
              op.specs[kOpkitAttr][index]->text, "\"", kWayOut);
      is_given[index] = true;
    }
    // An export has every attr, so the op has gained these since.
    for (int i = 0; i < op.counts[kOpkitAttr]; ++i) {
      const OpkitSpec& spec = *op.specs[kOpkitAttr][i];
      if (is_given[i]) continue;
      Require(spec.default_text, "The model has no value for the attr \"",
              spec.text, "\"", kWayOut);
      attrs[i] = Default(spec);
    }
  }

 private:
  static constexpr char kDamaged[] = "The model's attrs are damaged";
  static constexpr char kWayOut[] = ". Export it again with this build";

  static int HexDigit(char digit) {
    const size_t value = std::string_view("0123456789abcdef").find(digit | 32);
    return value < 16 && digit >= '0' ? static_cast<int>(value) : -1;
  }

  // Fields ends a value at the end of its message, and would not notice a cut.
  static bool IsWhole(Bytes node_def) {
    for (Fields entries(node_def); entries.at < entries.end;) {
      if (entries.Varint() != (5 << 3 | 2)) return false;
      const int64_t size = entries.Varint();
      if (size <= 0 || size > entries.end - entries.at) return false;
      entries.at += size;
    }
    return true;
  }

  Bytes Decoded(std::string_view text) {
    Require(text.substr(0, 2) == "1:",
            "The model's attrs are damaged, or come from a later tf-opkit. "
            "Build this library with the release that exported the model");
    text.remove_prefix(2);
    char* bytes = static_cast<char*>(arena.Take(text.size() / 2));
    for (size_t i = 0; i < text.size() / 2; ++i) {
      const int high = HexDigit(text[2 * i]), low = HexDigit(text[2 * i + 1]);
      Require(high >= 0 && low >= 0, kDamaged);
      bytes[i] = static_cast<char>(high << 4 | low);
    }
    const Bytes node_def = {bytes, text.size() / 2};
    Require(text.size() % 2 == 0 && IsWhole(node_def), kDamaged);
    return node_def;
  }

  // ReadNode would take a list of another kind for an empty one.
  static bool IsOfKind(Bytes entry, const OpkitSpec& spec) {
    Fields value(entry);
    if (!value.Find(2)) return false;
    if (!spec.is_list) return true;
    Fields list(value.bytes);
    return list.Find(1) &&
           (!list.bytes.size || Fields(list.bytes).Find(spec.kind));
  }

  // The build has checked the text, in specs.py.
  OpkitAttr Default(const OpkitSpec& spec) {
    const char* text = spec.default_text;
    std::vector<OpkitValue> values;
    if (!spec.is_list) {
      values.push_back(Take(spec.kind, text));
    } else if (const char* ahead = (Token(text), text);
               !Is(Token(ahead), "]")) {
      do {
        values.push_back(Take(spec.kind, text));
      } while (Is(Token(text), ","));
    }
    return {static_cast<int64_t>(values.size()), Kept(values)};
  }

  OpkitValue Take(int kind, const char*& text) {
    if (kind == kOpkitInt) return {Integer(text), 0, nullptr};
    if (kind == kOpkitBool)
      return {(*Token(text).data | 32) == 't', 0, nullptr};
    if (kind == kOpkitString) return Unquoted(Item(text));
    if (kind == kOpkitShape) return TakeShape(text);
    if (kind == kOpkitType) {
      const Bytes word = Token(text);
      std::string name(word.data + 3, word.size - 3);  // After "DT_".
      for (char& letter : name) letter |= 32;
      return {TypeNamed({name.data(), name.size()}), 0, nullptr};
    }
    static const auto plain = OPKIT_PRIVATE_NAMED(
        newlocale(LC_ALL_MASK, "C", nullptr), _create_locale(LC_ALL, "C"));
    const auto parse = OPKIT_PRIVATE_NAMED(strtod_l, _strtod_l);
    return {0, parse(text, const_cast<char**>(&text), plain), nullptr};
  }

  OpkitValue TakeShape(const char*& text) {
    std::vector<int64_t> sizes;
    bool has_rank = true;
    int depth = 0;
    do {
      const Bytes token = Token(text);
      depth += Is(token, "{") - Is(token, "}");
      has_rank &= !Is(token, "unknown_rank");
      if (Is(token, "size")) Token(text), sizes.push_back(Integer(text));
    } while (depth && *text);
    return {has_rank ? static_cast<int64_t>(sizes.size()) : -1, 0, Kept(sizes)};
  }

  OpkitValue Unquoted(Bytes quoted) {
    constexpr std::string_view kLetters = "abfnrtv";
    std::vector<char> bytes;
    for (const char* at = quoted.data + 1;
         at < quoted.data + quoted.size - 1;) {
      int byte = *at++;
      if (byte != '\\') {
      } else if (*at == 'x') {
        byte = HexDigit(at[1]) * 16 + HexDigit(at[2]), at += 3;
      } else if (const size_t octal = std::strspn(at, "01234567")) {
        byte = 0;
        for (size_t i = 0; i < octal && i < 3; ++i)
          byte = 8 * byte + *at++ - '0';
      } else {
        const size_t letter = kLetters.find(byte = *at++);
        if (letter < kLetters.size()) byte = "\a\b\f\n\r\t\v"[letter];
      }
      bytes.push_back(static_cast<char>(byte));
    }
    return {static_cast<int64_t>(bytes.size()), 0, Kept(bytes)};
  }

  template <typename T>
  const T* Kept(const std::vector<T>& items) {
    return static_cast<T*>(arena.Copy(items.data(), items.size() * sizeof(T)));
  }
};

}  // namespace opkit::internal::onnxruntime

#endif  // TF_OPS_PORTABLE_ONNXRUNTIME_MODEL_ATTRS_H_
