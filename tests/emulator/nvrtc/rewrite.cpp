// What macros cannot do: `__global__` functions get an `Export` behind them, `__shared__` becomes
// `static`, and `extern __shared__ T name[]` becomes a pointer to the block's memory.
#include "rewrite.h"

#include <cctype>

namespace {

bool in_word(char c) { return isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// A word, a literal, a line marker or a single character, with the blanks before it.
struct Token { std::string blanks, text; };

std::vector<Token> split(const std::string& source) {
  std::vector<Token> tokens;
  for (size_t at = 0;;) {
    size_t start = source.find_first_not_of(" \t\r\n", at), end = start + 1;
    if (start == std::string::npos) return tokens;
    char first = source[start];
    if (first == '#') {
      end = source.find('\n', start);
    } else if (first == '"' || first == '\'') {
      while (end < source.size() && source[end] != first) end += source[end] == '\\' ? 2 : 1;
      end++;
    } else if (in_word(first)) {
      while (in_word(source[end]) || (isdigit(first) && source[end] == '\'')) end++;
    }
    tokens.push_back({source.substr(at, start - at), source.substr(start, end - start)});
    at = end;
  }
}

// The first token from `at` on that is one of `characters`, or the end.
size_t next(const std::vector<Token>& tokens, size_t at, const std::string& characters) {
  while (at < tokens.size() && characters.find(tokens[at].text[0]) == std::string::npos) at++;
  return at;
}

bool is_template(const std::vector<Token>& tokens, size_t at) {
  for (; at > 0 && tokens[at].text.find_first_of(";{}") != 0; at--) {
    if (tokens[at].text == "template") return true;
  }
  return false;
}

std::string exported(const std::string& function, const std::string& expression, size_t number) {
  return " static ::emulator::Export<" + function + "> emulator_export_" + std::to_string(number) +
         "{" + expression + "};";
}

void export_kernel(std::vector<Token>& tokens, size_t at) {
  size_t name = next(tokens, at, "(") - 1, body = next(tokens, name, "{;");
  if (is_template(tokens, at) || body == tokens.size() || tokens[body].text != "{") return;
  for (int depth = 0; (body = next(tokens, body, "{}")) < tokens.size(); body++) {
    depth += tokens[body].text[0] == '{' ? 1 : -1;
    if (depth == 0) return void(tokens[body].text += exported(tokens[name].text, "nullptr", at));
  }
}

void point_at_shared(std::vector<Token>& tokens, size_t at) {
  size_t bracket = next(tokens, at, "[");
  if (bracket + 1 >= tokens.size()) return;
  tokens[at - 1].text = tokens[at].text = " ";
  tokens[bracket - 1].text.insert(0, "* const ");
  tokens[bracket].text = " = ";
  tokens[bracket + 1].text = "::emulator::DynamicShared{}";
}

}  // namespace

std::string rewrite(const std::string& preprocessed, const std::vector<std::string>& expressions) {
  std::vector<Token> tokens = split(preprocessed);
  bool in_source = false, barriers = false, static_shared = false;
  for (size_t at = 1; at < tokens.size(); at++) {
    std::string& text = tokens[at].text;
    if (text == "emulator_source_begins") {
      in_source = true;
    } else if (text == "__global__") {
      text = " ";
      export_kernel(tokens, at);
    } else if (text == "__shared__" && tokens[at - 1].text == "extern") {
      point_at_shared(tokens, at);
    } else if (text == "__shared__") {
      text = tokens[at - 1].text == "static" ? " " : "static";
      static_shared = true;
    } else if (in_source && text.starts_with("__syncthreads")) {
      barriers = true;
    }
  }
  std::string result;
  for (auto& token : tokens) result += token.blanks + token.text;
  result += "\nemulator::Module warpgrain_emulator_module{nullptr, " + std::to_string(barriers) +
            ", " + std::to_string(static_shared) + "};\n";
  for (size_t i = 0; i < expressions.size(); i++) {
    result += exported(expressions[i], "R\"name(" + expressions[i] + ")name\"", tokens.size() + i);
  }
  return result;
}
