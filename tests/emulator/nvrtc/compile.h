// Builds a program's source into a shared object.
#pragma once
#include <map>
#include <string>
#include <vector>

struct Program {
  std::string name, source;
  std::map<std::string, std::string> headers;
  std::vector<std::string> expressions;
  std::map<std::string, std::string> lowered;  // by expression
  std::string log, image;
};

// Returns the shared object's path, or nothing. Either way the compiler's words are in the log.
std::string compile(Program& program, const std::vector<std::string>& options);
