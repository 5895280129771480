#include "shadow.h"

namespace tf_opkit::simulator {

void AccessTable::Make() {
  firsts_ = Zeros<Access>(lines_);
  widths_ = Zeros<uint8_t>(lines_);
}

void AccessTable::Expand(size_t line) {
  if (!widths_) Make();
  if (!words_) words_ = Zeros<Access>(lines_ * kLineWords);
  for (size_t i = 0; widths_[line] != kUnused && i < kLineWords; ++i) {
    words_[line * kLineWords + i] = Get(line * kLineWords + i);
  }
  widths_[line] = kIrregular;
}

}  // namespace tf_opkit::simulator
