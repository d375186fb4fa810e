// An NVRTC of version 12.MINOR that knows only sm_KNOWN. Its every cubin is the text CUBIN.
#include <cstring>

extern "C" {
int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = MINOR; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int* all) { *all = KNOWN; return 0; }
int nvrtcCreateProgram(void**, const char*, const char*, int, const char**, const char**) { return 0; }
int nvrtcDestroyProgram(void**) { return 0; }
int nvrtcAddNameExpression(void*, const char*) { return 0; }
int nvrtcGetLoweredName(void*, const char*, const char**) { return 1; }
int nvrtcCompileProgram(void*, int, const char**) { return 0; }
int nvrtcGetProgramLogSize(void*, size_t* size) { *size = 0; return 0; }
int nvrtcGetProgramLog(void*, char*) { return 0; }
int nvrtcGetCUBINSize(void*, size_t* size) { *size = std::strlen(CUBIN); return 0; }
int nvrtcGetCUBIN(void*, char* to) { std::memcpy(to, CUBIN, std::strlen(CUBIN)); return 0; }
}
