// A stand-in for NVIDIA's driver. As in that, a call fails unless its thread has a context.
// It runs no PTX: every kernel doubles 32 floats from its first buffer into its second.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_CONTEXT = 201, MEMORY_POOLS_SUPPORTED = 115 };

static int the_context;
static _Thread_local void *contexts[8];
static _Thread_local int depth;

static int succeed(void) { return 0; }
static int in_context(void) { return contexts[depth] ? 0 : INVALID_CONTEXT; }

int cuCtxGetCurrent(void **context) { return *context = contexts[depth], 0; }
int cuCtxPushCurrent_v2(void *context) { return contexts[++depth] = context, 0; }
int cuCtxPopCurrent_v2(void **context) { return *context = contexts[depth--], 0; }
static int set_context(void *context) { return contexts[depth] = context, 0; }
static int retain_context(void **context) { return *context = &the_context, 0; }

static int one(int *count) { return *count = 1, 0; }
static int zero(int *device) { return *device = 0, 0; }
static int name(char *text) { return strcpy(text, "stand-in"), 0; }
static int error_text(int code, const char **text) { return *text = "invalid device context", 0; }
static int attribute(int *value, int which) {
  return *value = which == MEMORY_POOLS_SUPPORTED ? 0 : 1024, 0;
}

static int new_handle(void **handle) { return *handle = malloc(1), in_context(); }
static int allocate(void **memory, size_t size) { return *memory = malloc(size), in_context(); }
static int same_pointer(void **device, void *host) { return *device = host, in_context(); }
static int copy(void *to, void *from, size_t size) { return memcpy(to, from, size), in_context(); }

static int launch(void *kernel, int grid_x, int grid_y, int grid_z, int block_x, int block_y,
                  int block_z, int shared_bytes, void *stream, float ***buffers) {
  for (int n = 0; n < 32; ++n) (*buffers[1])[n] = 2 * (*buffers[0])[n];
  return in_context();
}

static int call_back(void *stream, void *(*function)(void *), void *argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, function, argument);
  pthread_detach(thread);
  return in_context();
}

static const struct { const char *name; void *function; } functions[] = {
    {"cuInit", succeed}, {"cuDriverGetVersion", one}, {"cuDeviceGetCount", one},
    {"cuDeviceGet", zero}, {"cuDeviceGetName", name}, {"cuDeviceGetUuid", name},
    {"cuDeviceGetAttribute", attribute}, {"cuDevicePrimaryCtxRetain", retain_context},
    {"cuCtxSetCurrent", set_context}, {"cuCtxPushCurrent", cuCtxPushCurrent_v2},
    {"cuCtxPopCurrent", cuCtxPopCurrent_v2}, {"cuGetErrorName", error_text},
    {"cuGetErrorString", error_text}, {"cuStreamCreate", new_handle},
    {"cuEventCreate", new_handle}, {"cuModuleLoadDataEx", new_handle},
    {"cuModuleGetFunction", new_handle}, {"cuMemAlloc", allocate},
    {"cuMemAllocManaged", allocate}, {"cuMemHostAlloc", allocate},
    {"cuMemHostGetDevicePointer", same_pointer}, {"cuMemcpyAsync", copy},
    {"cuMemcpyHtoDAsync", copy}, {"cuLaunchKernel", launch}, {"cuLaunchHostFunc", call_back},
};

int cuGetProcAddress(const char *wanted, void **function) {
  *function = strcmp(wanted, "cuGetProcAddress") ? (void *)in_context : (void *)cuGetProcAddress;
  for (size_t n = 0; n < sizeof functions / sizeof *functions; ++n)
    if (!strcmp(wanted, functions[n].name)) *function = functions[n].function;
  return 0;
}
