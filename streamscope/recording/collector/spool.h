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
  // With `most_part_bytes`, it has parts, and those on the disk stay within that size.
  Spool(const std::string& folder, int64_t most_part_bytes);

  template <class Record>
  void append(const Record& record) {
    append(Record::kChunk, &record, sizeof record);
  }
  TextId intern(std::string_view text);
  // Whether the text is known, or there are few yet. Every text stays in memory.
  bool has_room_for(std::string_view text);
  void note(NoteKind kind, int64_t value = 0, std::string_view text = {});
  void count_dropped(uint64_t records) { dropped_ += records; }
  void mark(const std::string& state) const;
  // Between these the spool is marked idle: the process has only asked about devices, so its death loses nothing.
  void begin_idleness();
  void end_idleness() {
    if (!in_use_.load(std::memory_order_acquire)) note_first_use();
  }
  void flush();
  // Follows a flush that began at `time`. Unless it is `urgent`, a part lasts a second. For a spool with parts.
  void begin_part(int64_t time, bool urgent);
  void close();

 private:
  using Buffers = std::array<std::vector<char>, static_cast<size_t>(Chunk::Count)>;

  struct Part {
    std::string path;
    int64_t time, bytes;
  };

  void append(Chunk kind, const void* record, size_t bytes);
  int64_t write_chunks(const std::string& path, bool (*chosen)(Chunk));
  void note_first_use();
  void check_room();
  void give_up(int error);

  std::string path_;
  const int64_t most_part_bytes_;
  std::deque<Part> parts_;  // on the disk
  int64_t lasting_bytes_ = 0;
  bool parts_full_ = false;
  std::atomic<bool> open_{true}, in_use_{false}, many_texts_noted_{false};
  std::atomic<uint64_t> dropped_{0};
  std::mutex mutex_;
  Buffers pending_, writing_;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, TextId> text_ids_;
};

}  // namespace streamscope
