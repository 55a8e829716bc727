/* A pretend GPU, as a plugin for TensorFlow's PluggableDevice interface. It computes nothing.

   The addresses that it hands out cannot be read, so code that takes them for the host's crashes.
   The bytes lie at the same offsets in a second mapping. Every copy is counted, and is done at
   once, which leaves streams, events and timers with nothing to do. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

#define MEMORY_BYTES (1ULL << 34)
#define NOTHING ((void *)do_nothing)

typedef const SP_Device *Device;
typedef const SP_Platform *Platform;
typedef SP_DeviceMemoryBase Memory;
typedef TF_Status *Status;

uint64_t bytes_to_device, bytes_to_host;

static char *addresses, *contents;
static uint64_t allocated;

static void do_nothing(void) {}

static uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

/* Memory */

static char *bytes_of(const Memory *memory) {
  char *address = memory->opaque;
  if (address < addresses || address >= addresses + MEMORY_BYTES) abort();
  return contents + (address - addresses);
}

static void allocate(Device device, uint64_t size, int64_t space, Memory *memory) {
  memory->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
  memory->opaque = addresses + __sync_fetch_and_add(&allocated, round_up(size, 4096));
  memory->size = size;
}

static void *allocate_on_host(Device device, uint64_t size) {
  return aligned_alloc(256, round_up(size, 256));
}

static void free_on_host(Device device, void *memory) { free(memory); }

static TF_Bool no_statistics(Device device, SP_AllocatorStats *statistics) { return 0; }

static TF_Bool memory_usage(Device device, int64_t *available, int64_t *total) {
  *available = *total = MEMORY_BYTES / 4;
  return 1;
}

static void fill_zeros(Device device, SP_Stream stream, Memory *to, uint64_t size, Status status) {
  memset(bytes_of(to), 0, size);
}

static void fill_bytes(Device device, SP_Stream stream, Memory *to, uint8_t value, uint64_t size,
                       Status status) {
  memset(bytes_of(to), value, size);
}

static void fill_words(Device device, SP_Stream stream, Memory *to, uint32_t value, uint64_t size,
                       Status status) {
  for (uint64_t i = 0; i < size / 4; i++) ((uint32_t *)bytes_of(to))[i] = value;
}

/* Copies */

static void copy_out(Device device, void *to, const Memory *from, uint64_t size, Status status) {
  memcpy(to, bytes_of(from), size);
  __sync_fetch_and_add(&bytes_to_host, size);
}

static void copy_in(Device device, Memory *to, const void *from, uint64_t size, Status status) {
  memcpy(bytes_of(to), from, size);
  __sync_fetch_and_add(&bytes_to_device, size);
}

static void copy_within(Device device, Memory *to, const Memory *from, uint64_t size,
                        Status status) {
  memcpy(bytes_of(to), bytes_of(from), size);
}

static void queue_copy_out(Device device, SP_Stream stream, void *to, const Memory *from,
                           uint64_t size, Status status) {
  copy_out(device, to, from, size, status);
}

static void queue_copy_in(Device device, SP_Stream stream, Memory *to, const void *from,
                          uint64_t size, Status status) {
  copy_in(device, to, from, size, status);
}

static void queue_copy_within(Device device, SP_Stream stream, Memory *to, const Memory *from,
                              uint64_t size, Status status) {
  copy_within(device, to, from, size, status);
}

/* Streams, events and timers */

static void create_handle(Device device, void **handle, Status status) { *handle = malloc(1); }

static SE_EventStatus event_status(Device device, SP_Event event) { return SE_EVENT_COMPLETE; }

static uint64_t nanoseconds(SP_Timer timer) { return 0; }

static TF_Bool call_now(Device device, SP_Stream stream, SE_StatusCallbackFn callback,
                        void *argument) {
  Status status = TF_NewStatus();
  callback(argument, status);
  TF_DeleteStatus(status);
  return 1;
}

/* The platform */

static void count_devices(Platform platform, int *count, Status status) { *count = 1; }

static void create_device(Platform platform, SE_CreateDeviceParams *params, Status status) {
  params->device->struct_size = SP_DEVICE_STRUCT_SIZE;
  params->device->ordinal = params->ordinal;
  params->device->device_handle = addresses;
  params->device->hardware_name = "pretend";
}

static void create_device_fns(Platform platform, SE_CreateDeviceFnsParams *params, Status status) {
  params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
}

static void create_timer_fns(Platform platform, SP_TimerFns *timer, Status status) {
  timer->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
  timer->nanoseconds = nanoseconds;
}

static void create_executor(Platform platform, SE_CreateStreamExecutorParams *params,
                            Status status) {
  *params->stream_executor = (SP_StreamExecutor){
      .struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE,

      .allocate = allocate,
      .deallocate = NOTHING,
      .host_memory_allocate = allocate_on_host,
      .host_memory_deallocate = free_on_host,
      .get_allocator_stats = no_statistics,
      .device_memory_usage = memory_usage,
      .mem_zero = fill_zeros,
      .memset = fill_bytes,
      .memset32 = fill_words,

      .sync_memcpy_dtoh = copy_out,
      .sync_memcpy_htod = copy_in,
      .sync_memcpy_dtod = copy_within,
      .memcpy_dtoh = queue_copy_out,
      .memcpy_htod = queue_copy_in,
      .memcpy_dtod = queue_copy_within,

      .create_stream = (void *)create_handle,
      .destroy_stream = NOTHING,
      .create_stream_dependency = NOTHING,
      .get_stream_status = NOTHING,
      .create_event = (void *)create_handle,
      .destroy_event = NOTHING,
      .get_event_status = event_status,
      .record_event = NOTHING,
      .wait_for_event = NOTHING,
      .create_timer = (void *)create_handle,
      .destroy_timer = NOTHING,
      .start_timer = NOTHING,
      .stop_timer = NOTHING,
      .block_host_for_event = NOTHING,
      .block_host_until_done = NOTHING,
      .synchronize_all_activity = NOTHING,
      .host_callback = call_now,
  };
}

void SE_InitPlugin(SE_PlatformRegistrationParams *params, Status status) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  addresses = mmap(NULL, MEMORY_BYTES, PROT_NONE, flags, -1, 0);
  contents = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
  *params->platform = (SP_Platform){
      .struct_size = SP_PLATFORM_STRUCT_SIZE,
      .name = "PRETEND",
      .type = "GPU",
      .use_bfc_allocator = 1,
      .force_memory_growth = 1,
  };
  *params->platform_fns = (SP_PlatformFns){
      .struct_size = SP_PLATFORM_FNS_STRUCT_SIZE,
      .get_device_count = count_devices,
      .create_device = create_device,
      .destroy_device = NOTHING,
      .create_device_fns = create_device_fns,
      .destroy_device_fns = NOTHING,
      .create_stream_executor = create_executor,
      .destroy_stream_executor = NOTHING,
      .create_timer_fns = create_timer_fns,
      .destroy_timer_fns = NOTHING,
  };
  params->destroy_platform = NOTHING;
  params->destroy_platform_fns = NOTHING;
}
