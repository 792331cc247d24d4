#pragma once

#include <cstdint>
#include <string_view>

namespace streamscope {

constexpr int kNoSlot = -1;

// What a driver call tells the tracer beside its own row, even when it is made inside another.
enum class Tells : uint8_t {
  Nothing, Context, CaptureBegins, CaptureEnds, LaunchStream, LaunchConfig, GraphFlags, GraphParameters
};

// What a driver call means to the checker. `Nothing` neither issues work nor depends on any.
enum class Meaning : uint8_t {
  Nothing, Work, Copy, BlockingCopy, UnreadCopy, HostFunction, Record, StreamWait, ContextRecord, ContextWait,
  HiddenOrder, ReadTimer, DestroyEvent, DestroyStream, StreamSync, StreamQuery, EventSync, EventQuery, ContextSync,
  EndContext, ReleaseContext, AllocateHost, FreeHost, RegisterHost, AllocateManaged, FindGlobal, CreateMemory,
  CreatePool, Free, Release, Share, GraphReachesHost, ForgetGraph, NotUnderstood
};

// What trace/cuda_calls.toml says of a call.
struct CallTraits {
  bool ignored = false, begins_capture = false, ends_capture = false;  // as in trace/cuda_api.py
  bool stack = false;                                                  // it may block, so its site is kept
  bool makes_work = false, launches_graph = false, decompresses = false, ends_context = false;
  bool reaches_peers = false;   // it may copy to another GPU, or gives access to one's memory
  bool names_context = false;   // its first argument is a context, or null for the current one
  bool passes_context = false;  // it hands a context on to a driver call that names it
  bool launch_config = false;   // its first argument is a CUlaunchConfig
  bool touches_nothing = false;  // it is work of a stream, but changes and reads no data
  bool per_thread_stream = false;  // told by its suffix, not by the table
  Tells tells = Tells::Nothing;
  Meaning check = Meaning::NotUnderstood;
  // Where arguments lie in the parameter struct, counted in 8-byte slots. The tracer reads these of every call.
  int8_t stream = kNoSlot, handle = kNoSlot, allocated = kNoSlot, bytes = kNoSlot;
  // These hold only for the driver's form. A copy has a source or target slot where that end may be host memory.
  int8_t driver_stream = kNoSlot, flags = kNoSlot, source = kNoSlot, target = kNoSlot, length = kNoSlot;
  int8_t kernel = kNoSlot, arguments = kNoSlot, extra = kNoSlot;  // of a launch
  int8_t dimensions = 1;  // with more, the first argument describes the copy
};

// For a name as CUPTI gives it, such as "__cudaLaunchKernel_ptsz_v13000". Too slow to be asked at each call.
CallTraits traits_of(std::string_view name);

}  // namespace streamscope
