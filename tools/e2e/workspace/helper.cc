#include "Eigen/Core"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "helper.h"
#include "re2/re2.h"
#include "tensorflow/core/framework/attr_value.pb.h"

float NumberIn(const std::string& text) {
  std::string digits;
  RE2::PartialMatch(text, "(\\d+)", &digits);
  tensorflow::AttrValue value;
  if (!google::protobuf::TextFormat::ParseFromString(
          absl::StrCat("f: ", digits), &value)) {
    return -1;
  }
  return Eigen::Vector2f(value.f(), 0).norm();
}
