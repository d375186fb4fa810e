// Runs g++, and keeps what it builds in WARPGRAIN_EMULATOR/modules by content.
// WARPGRAIN_EMULATOR_FLAGS holds further flags for it, such as -fsanitize=thread.
#include "compile.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "rewrite.h"

namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

std::string setting(const char* name) { return getenv(name) ? getenv(name) : ""; }

std::string read(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Runs g++ in `folder`, and adds what it says to `log`, with places written as NVRTC writes them.
bool run_compiler(const fs::path& folder, Words words, std::string& log) {
  words.insert(words.begin(), {"g++", "-std=gnu++20", "-O1", "-g1", "-fPIC", "-w",
                               "-ffp-contract=off", "-fno-strict-aliasing", "-fno-gnu-unique"});
  std::istringstream flags(setting("WARPGRAIN_EMULATOR_FLAGS"));
  for (std::string flag; flags >> flag;) words.push_back(flag);
  std::vector<char*> arguments;
  for (auto& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Nothing but the path, so that a preloaded sanitizer stays out of the compiler.
  std::string path = "PATH=" + setting("PATH");
  char* environment[] = {path.data(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, 2, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child;
  int status = posix_spawnp(&child, "g++", &actions, nullptr, arguments.data(), environment);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) log += "the emulator could not start g++\n";
  else while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
  log += std::regex_replace(read(folder / "log"), std::regex(":(\\d+):\\d+: "), "($1): ");
  return status == 0;
}

// The options that change what the source means. The rest are about a GPU's code.
Words preprocessor_flags(const Words& options) {
  const std::pair<std::string, std::string> FORMS[] = {
      {"-D", "-D"}, {"--define-macro=", "-D"}, {"-U", "-U"}, {"-I", "-I"}, {"--include-path=", "-I"}};
  Words flags;
  for (auto& option : options) {
    for (auto& [from, to] : FORMS) {
      if (option.starts_with(from)) flags.push_back(to + option.substr(from.size()));
    }
  }
  return flags;
}

std::string build(const fs::path& folder, Program& program, const Words& options) {
  for (auto& [name, text] : program.headers) {
    fs::path path = folder / "include" / fs::path(name).relative_path();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  std::ofstream(folder / "source.cpp")
      << "struct emulator_source_begins;\n#line 1 " << std::quoted(program.name) << "\n"
      << program.source << "\n";
  Words words = preprocessor_flags(options);
  std::string shim = setting("WARPGRAIN_EMULATOR") + "/shim";
  words.insert(words.end(), {"-E", "-fno-working-directory", "-nostdinc", "-Iinclude", "-I" + shim,
                             "-include", shim + "/cuda.h", "-include", shim + "/emulated_hardware.h",
                             "source.cpp", "-o", "source.ii"});
  if (!run_compiler(folder, words, program.log)) return "";

  std::string text = rewrite(read(folder / "source.ii"), program.expressions);
  size_t hash = std::hash<std::string>{}(text + setting("WARPGRAIN_EMULATOR_FLAGS"));
  fs::path module = folder.parent_path() / (std::to_string(hash) + ".so");
  if (fs::exists(module)) return module;
  std::ofstream(folder / "module.ii") << text;
  words = {"-shared", "-Wl,-Bsymbolic", "module.ii", "-o", "module.so"};
  if (!run_compiler(folder, words, program.log)) return "";
  // For reading beside a sanitizer's report, whose line numbers are the source's.
  std::ofstream(fs::path(module).replace_extension("cu")) << program.source;
  fs::rename(folder / "module.so", module);
  return module;
}

}  // namespace

std::string compile(Program& program, const Words& options) {
  std::string folder = setting("WARPGRAIN_EMULATOR") + "/modules/building-XXXXXX";
  if (!mkdtemp(folder.data())) {
    program.log = "the emulator could not make " + folder + "; use tests/emulator/run\n";
    return "";
  }
  std::string module = build(folder, program, options);
  fs::remove_all(folder);
  return module;
}
