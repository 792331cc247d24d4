#pragma once

#include <cuda.h>

#include <vector>

#include "footprint.h"

namespace streamscope {

struct DeviceCode {
  int architecture;
  const void *patch, *harvest;
};

// A context's table of marks, which serves one launch at a time.
class MarkTable {
 public:
  enum class Result { Whole, Partial, TimedOut, Failed };

  static bool load(void* driver);
  // Null if we have none for this GPU.
  static const DeviceCode* code_for(CUdevice device);

  // In the current context. The memory goes with that.
  bool make(const DeviceCode& code, CUdevice device);
  // What the patches are to be handed.
  const void* given() const { return reinterpret_cast<void*>(table_ | slot_bits_); }
  // Waits for the stream, and adds what each kernel touched to its piece.
  Result harvest(CUstream stream, int64_t patience_ns, std::vector<Piece>& pieces);

 private:
  // False if a run belongs to none of them, or to several.
  bool read_runs(std::vector<Piece>& pieces) const;

  CUdeviceptr table_ = 0;
  unsigned slot_bits_ = 0;
  CUfunction kernel_ = nullptr;
  marks::Harvest* harvest_ = nullptr;
  marks::Word launches_ = 0;
};

}  // namespace streamscope
