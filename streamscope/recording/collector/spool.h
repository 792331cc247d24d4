#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "records.h"

namespace streamscope {

// One process's records. Any thread appends to memory; one thread at a time flushes to the file.
class Spool {
 public:
  explicit Spool(const std::string& folder);

  template <class Record>
  void append(const Record& record) {
    append(Record::kChunk, &record, sizeof record);
  }
  TextId intern(std::string_view text);
  void note(NoteKind kind, int64_t value = 0, std::string_view text = {});
  void count_dropped(uint64_t records) { dropped_ += records; }
  void mark(const std::string& state) const;
  void flush();
  void close();

 private:
  using Buffers = std::array<std::vector<char>, static_cast<size_t>(Chunk::Count)>;

  void append(Chunk kind, const void* record, size_t bytes);
  void give_up(int error);

  std::string path_;
  std::atomic<bool> open_{true};
  std::atomic<uint64_t> dropped_{0};
  std::mutex mutex_;
  Buffers pending_, writing_;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, TextId> text_ids_;
};

}  // namespace streamscope
