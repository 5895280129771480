#include <string>

namespace tensorflow {
std::string DataTypeStringOf(const std::string&);
}

std::string Call() { return tensorflow::DataTypeStringOf("float"); }
