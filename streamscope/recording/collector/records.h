// The spool's layout. recording/spool/records.py must match it field for field.
//
// A spool is kMagic followed by chunks: a ChunkHeader, then `bytes` of records of one kind. Only whole
// records count, so a spool may be cut anywhere. Times are CLOCK_MONOTONIC nanoseconds. A TextId
// counts the NUL-terminated strings of the Text chunks from 1; 0 is the empty string.
//
// Empty files beside it, named SPOOL.MARK, tell what cannot wait for it to be read or cannot be written
// to it: `opened` (its window), `closed`, and `errno-N` for a write that failed.
//
// In a recording of bursts, the records that have times go into parts, SPOOL.part-TIME, which the recorder
// removes once it has saved them. A part is chunks alone. All that the process had at TIME is in earlier parts.
#pragma once

#include <cstdint>

namespace streamscope {

constexpr char kMagic[8] = {'S', 'S', 'P', 'O', 'O', 'L', '0', '1'};
constexpr uint32_t kNoId = UINT32_MAX;
using TextId = uint32_t;

// In the order of writing, so that what a record refers to comes before it.
enum class Chunk : uint32_t {
  Text, Thread, Device, Context, Stream, Frame, Alias, Call, Work, RangeBegin, RangeEnd, StageEvents, Note,
  Cover, Outcome, Reliance, Sample, Conflict, Dependency, Count
};

struct ChunkHeader {
  Chunk kind;
  uint32_t bytes;
};

struct Thread {
  static constexpr Chunk kChunk = Chunk::Thread;
  uint32_t tid;
  TextId name;
};

struct Device {
  static constexpr Chunk kChunk = Chunk::Device;
  uint64_t memory_bytes;
  uint8_t uuid[16];
  uint32_t device;
  TextId name;
  uint32_t major, minor, sm_count, threads_per_sm, blocks_per_sm, registers_per_sm, shared_bytes_per_sm;
  uint32_t copy_engines;
};

struct Context {
  static constexpr Chunk kChunk = Chunk::Context;
  uint32_t context, device, legacy_stream;
};

struct Stream {
  static constexpr Chunk kChunk = Chunk::Stream;
  uint32_t context, stream, flag;  // CUpti_ActivityStreamFlag
};

// A native frame has a module and the address of its call instruction there; a Python frame has a file.
struct Frame {
  static constexpr Chunk kChunk = Chunk::Frame;
  uint64_t offset;
  uint32_t site;
  TextId function, file, module;
  int32_t line;
  uint32_t unused;
};

// GPU work may carry the id of a driver call made inside the runtime call that we keep.
struct Alias {
  static constexpr Chunk kChunk = Chunk::Alias;
  uint32_t inner, outer;
};

struct Call {
  static constexpr Chunk kChunk = Chunk::Call;
  int64_t start, end;
  uint64_t handle;  // the event, or the address allocated or freed
  int64_t bytes;
  uint32_t correlation, tid;
  TextId name;
  uint32_t site, context, stream;
  int32_t status, tracer_ns;
};

enum class WorkKind : uint8_t { Kernel, Copy, Memset, Decompress, HostFunction };

struct Work {
  static constexpr Chunk kChunk = Chunk::Work;
  int64_t start, end, bytes;
  TextId name;
  uint32_t correlation, device, context, stream;
  int32_t grid[3], shared_bytes;
  int16_t block[3], registers;
  WorkKind kind;
  uint8_t copy_kind, source_kind, target_kind;  // CUPTI's numbers
};

// A range's two ends are written apart, so that one still open at a crash is kept.
struct RangeBegin {
  static constexpr Chunk kChunk = Chunk::RangeBegin;
  int64_t time;
  uint64_t range;
  TextId name, domain;
  uint32_t tid, unused;
};

struct RangeEnd {
  static constexpr Chunk kChunk = Chunk::RangeEnd;
  int64_t time;
  uint64_t range;
};

// Some of the time that a stage covers on the GPU. `start` and `end` are on `clock`, whose offset is unknown.
struct StageEvents {
  static constexpr Chunk kChunk = Chunk::StageEvents;
  uint64_t range, clock;
  int64_t recorded_at, start, end;
};

// A thread was running the Python stack `site` for about this time.
struct Sample {
  static constexpr Chunk kChunk = Chunk::Sample;
  int64_t start, end;
  uint32_t tid, site;
};

enum class LaunchStacks { None, Budgeted, Every };

enum class NoteKind : uint32_t {
  Process,       // value: pid; text: name
  Rank,          // value
  Cupti,         // value: version
  CuptiFailure,  // value: CUptiResult, or -1 for dlopen; text: what failed
  Dropped,       // value: records lost
  Warning,       // text
  End,           // the process closed its spool in good order
  WindowOpened,  // value: when
  WindowClosed,  // value: when
  CuptiStopped,  // value: CUptiResult; text: what CUPTI said, or what failed
  DeviceGraph,   // a graph was made for launching from the GPU
  GreenContext,  // value: the context's id << 32 | its SMs
  LaunchStacks,  // value: which launches have one
  Siteless,      // value: launches left without a site, to keep within the budget
  PartsFull,     // value: 1 when the parts begin to drop records for lack of room, 0 when they take them again
  Attached,      // CUPTI joined a process that was using CUDA already; value: how long that took
  Detached,      // value: how long that took
  StaysAttached  // value: 1 if for good; text: how long, and why
};

struct Note {
  static constexpr Chunk kChunk = Chunk::Note;
  int64_t time, value;
  NoteKind kind;
  TextId text;
};

// The rest is written by `check` alone.
// Its value is 0 when they end or cannot begin, with the cause; 1 when they begin; 2 with work that is partly seen.
constexpr NoteKind kFootprintsNote{64};
enum class Memory : uint32_t { Pageable, Pinned, Stack, Managed, Device, Event };
enum class Fate : uint32_t {
  SourceChanged,  // found by its hash
  SourceWritten,  // caught by a guard
  SourceFreed, TargetRead, TargetFreed,
  Unknown  // it could not be watched any further
};

// What became of the host buffer of an asynchronous copy.
struct Outcome {
  static constexpr Chunk kChunk = Chunk::Outcome;
  uint64_t bytes;
  uint32_t number, copy_site, access_site, stream;
  Fate fate;
  Memory memory;
};

// Something that may need earlier work to have ended. It is numbered along with the outcomes.
struct Reliance {
  static constexpr Chunk kChunk = Chunk::Reliance;
  uint32_t number, site;
  TextId text;  // its cause
};

// Two accesses that conflict, and that the device does not order. It is numbered along with the outcomes, and is
// written again as its count grows. The host has no stream.
struct Conflict {
  static constexpr Chunk kChunk = Chunk::Conflict;
  uint64_t count, bytes, offset, allocation_bytes;
  uint32_t number, allocation_site, first_site, second_site, first_stream, second_stream;
  TextId first_name, second_name;
  Memory memory;
  uint8_t first_mode, second_mode, certain, unused;
};

// A piece of work, and one earlier piece that it conflicts with, or none. Work further back than this is not listed.
constexpr uint32_t kDependencyReach = 128;
struct Dependency {
  static constexpr Chunk kChunk = Chunk::Dependency;
  uint32_t work, needed;
  TextId name;
  uint32_t stream;
  uint16_t kind, anywhere;
};

// A sync that lay between an outcome's copy and its fate, or between the work and a reliance or a conflict.
struct Cover {
  static constexpr Chunk kChunk = Chunk::Cover;
  uint32_t outcome, site;
  TextId api;
};

static_assert(sizeof(Conflict) == 72 && sizeof(Outcome) == 32 && sizeof(Sample) == 24);
static_assert(sizeof(Device) == 64 && sizeof(Frame) == 32 && sizeof(Call) == 64 && sizeof(Work) == 72 &&
              sizeof(RangeBegin) == 32 && sizeof(StageEvents) == 40 && sizeof(Note) == 24);

}  // namespace streamscope
