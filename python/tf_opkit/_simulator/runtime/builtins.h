// The functions that the driver gives device code: printf, assert, malloc,
// free.

#pragma once

#include "machine.h"

namespace tf_opkit::simulator {

// Does a call of a function that the program only declares, or refuses it.
void CallBuiltin(const Function& function, const Step& call);

}  // namespace tf_opkit::simulator
