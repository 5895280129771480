// The functions that the driver gives device code: printf, assert, malloc,
// free.

#pragma once

#include "machine.h"

namespace tf_opkit::simulator {

// Calls a function that the program only declares, or reports it as
// unsupported.
void CallBuiltin(const Function& function, const Step& call);

}  // namespace tf_opkit::simulator
