#ifndef HELPER_H_
#define HELPER_H_

#include <string>

// Returns the number in `text`, by way of RE2, absl, protobuf and Eigen.
float NumberIn(const std::string& text);

#endif  // HELPER_H_
