// NVRTC's interface. Both the PTX and the cubin that it gives are a line naming a shared object.
#include <dlfcn.h>

#include <cstring>

#include "../shim/abi.h"
#include "compile.h"

#define API extern "C" __attribute__((visibility("default")))

namespace {

enum Error { OK = 0, INVALID_INPUT = 3, COMPILATION = 6, NAME_EXPRESSION_NOT_VALID = 10 };

int size_of(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return OK;
}

int copy_of(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return OK;
}

}  // namespace

// A version that no real NVRTC has, so that a cache never takes one's output for the other's.
API int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 99;
  return OK;
}
API int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return OK; }
API int nvrtcGetSupportedArchs(int* architectures) { *architectures = 90; return OK; }
API const char* nvrtcGetErrorString(int error) {
  return error == OK ? "NVRTC_SUCCESS"
         : error == COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_INPUT";
}

API int nvrtcCreateProgram(Program** program, const char* source, const char* name, int headers,
                           const char* const* texts, const char* const* names) {
  if (!source) return INVALID_INPUT;
  *program = new Program;
  (*program)->name = name && *name ? name : "default_program";
  (*program)->source = source;
  for (int i = 0; i < headers; i++) (*program)->headers[names[i]] = texts[i];
  return OK;
}
API int nvrtcDestroyProgram(Program** program) {
  delete *program;
  *program = nullptr;
  return OK;
}
API int nvrtcAddNameExpression(Program* program, const char* expression) {
  program->expressions.push_back(expression);
  return OK;
}

API int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  std::string path = compile(*program, {options, options + count});
  if (path.empty()) return COMPILATION;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    program->log += dlerror();
    return COMPILATION;
  }
  // g++ and NVRTC mangle names alike.
  auto* module = static_cast<emulator::Module*>(dlsym(library, "warpgrain_emulator_module"));
  for (auto* kernel = module->kernels; kernel; kernel = kernel->next) {
    Dl_info symbol;
    if (kernel->expression && dladdr(kernel->address, &symbol) && symbol.dli_sname) {
      program->lowered[kernel->expression] = symbol.dli_sname;
    }
  }
  program->image = emulator::IMAGE_PREFIX + path;
  return OK;
}

API int nvrtcGetLoweredName(Program* program, const char* expression, const char** name) {
  auto found = program->lowered.find(expression);
  if (found == program->lowered.end()) return NAME_EXPRESSION_NOT_VALID;
  *name = found->second.c_str();
  return OK;
}
API int nvrtcGetProgramLogSize(Program* program, size_t* size) { return size_of(program->log, size); }
API int nvrtcGetProgramLog(Program* program, char* to) { return copy_of(program->log, to); }
API int nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program->image, size); }
API int nvrtcGetPTX(Program* program, char* to) { return copy_of(program->image, to); }
API int nvrtcGetCUBINSize(Program* program, size_t* size) { return size_of(program->image, size); }
API int nvrtcGetCUBIN(Program* program, char* to) { return copy_of(program->image, to); }
