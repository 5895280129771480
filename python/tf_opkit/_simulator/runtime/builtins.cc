#include <algorithm>
#include <cstdio>
#include <cstring>

#include "builtins.h"
#include "cursor.h"
#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

// One lane's call.
struct Call {
  uint64_t Read(Address address, size_t size) const {
    uint64_t addresses[kWarpSize] = {};
    addresses[lane] = address;
    const Step own{step.warp, step.frame, step.instruction,
                   LaneMask{1} << lane};
    // As kParam, it may be to any memory, and is not counted.
    Cursor cursor(own, Use::kRead, StateSpace::kParam, size, addresses, 0);
    const Request& request = *cursor.Next();
    const Region& region = *request.region;
    const size_t offset = request.offsets[lane];
    uint64_t value = 0;
    memcpy(&value, region.data + offset + lane * region.lane_stride, size);
    return value;
  }

  std::string Text(Address address) const {
    std::string text;
    while (const char c = Read(address++, 1)) text += c;
    return text;
  }

  uint64_t Argument(size_t i) const {
    const int64_t offset =
        step.instruction.numbers[function.results.size() + i];
    return Read(step.frame.params.base + offset, function.parameters[i].size);
  }

  void Return(uint64_t value) const {
    Region& params = step.frame.params;
    const size_t at = step.instruction.numbers[0] + lane * params.lane_stride;
    memcpy(params.data + at, &value, function.results[0].size);
    memset(&params.states[at], kSet, function.results[0].size);
  }

  const Function& function;
  const Step& step;
  int lane;
};

// vprintf. Its arguments are packed in a buffer, each aligned to its size.
void Print(const Call& call) {
  FindLimit(cudaLimitPrintfFifoSize)->is_fixed = true;
  const std::string format = call.Text(call.Argument(0));
  Address next = call.Argument(1);
  int count = 0;
  const auto take = [&](size_t size) {
    next = ((next + size - 1) & -size) + size;
    ++count;
    return call.Read(next - size, size);
  };
  std::string output;
  for (size_t at = 0; at < format.size(); ++at) {
    const size_t end =
        format.find_first_not_of("-+ #0123456789.*hlzjt", at + 1);
    if (format[at] != '%' || end == format.npos) {
      output += format[at];
      continue;
    }
    std::string spec;
    for (char c : format.substr(at, end + 1 - at)) {
      spec += c == '*' ? std::to_string(int(take(4))) : std::string(1, c);
    }
    const char conversion = format[at = end];
    if (conversion == 's') {
      const Address text = take(8);
      output += Format(spec.c_str(), text ? call.Text(text).c_str() : "(null)");
    } else if (strchr("aAeEfFgG", conversion)) {
      output += Format(spec.c_str(), FromBits<double>(take(8)));
    } else if (strchr("cdiouxXp", conversion)) {
      output += Format(spec.c_str(),
                       take(spec.find_first_of("lzjtp") == spec.npos ? 4 : 8));
    } else {
      output += conversion == '%' ? "%" : spec;
    }
  }
  fwrite(output.data(), 1, output.size(), stdout);
  fflush(stdout);
  call.Return(count);
}

// nvcc's code for `new T[n]` stores n just before what malloc returns.
constexpr size_t kHeaderBytes = 16;

void AllocateOnDevice(const Call& call) {
  const size_t size = std::min<uint64_t>(call.Argument(0), TotalBytes());
  Allocation* made =
      AllocateOnHeap(kHeaderBytes + size, "a buffer from malloc");
  if (made) made->header = kHeaderBytes;
  call.Return(made ? made->base + kHeaderBytes : 0);
}

void FreeOnDevice(const Call& call) {
  const Address address = call.Argument(0);
  Allocation* found = Nearest(address);
  if (found && found->header && found->base + found->header == address &&
      !found->is_freed) {
    Free(*found);
  } else if (address) {
    call.step.Stop("use-after-free", call.lane,
                   "frees what malloc did not return, or what was freed.");
  }
}

}  // namespace

void CallBuiltin(const Function& function, const Step& step) {
  for (int lane : Lanes{step.lanes}) {
    const Call call{function, step, lane};
    if (function.name == "vprintf") {
      Print(call);
    } else if (function.name == "__assertfail") {
      step.Stop("crash", lane,
                "fails the assertion `" + call.Text(call.Argument(0)) + "`.");
    } else if (function.name == "malloc") {
      AllocateOnDevice(call);
    } else if (function.name == "free") {
      FreeOnDevice(call);
    } else {
      step.Stop("unsupported", lane,
                "calls " + ShortName(function.name) +
                    ", which is neither in this source nor in the simulator.");
    }
  }
}

}  // namespace tf_opkit::simulator
