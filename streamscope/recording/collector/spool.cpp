#include "spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "support.h"

namespace streamscope {
namespace {

// When the disk cannot keep up, records are dropped and counted rather than filling the host's memory.
constexpr size_t kMostPendingBytes = 64 << 20;
constexpr char kSuffix[] = ".spool", kIdle[] = "idle";
constexpr int64_t kPartNs = 1'000'000'000;
constexpr int64_t kBlockBytes = 4096;  // what even an empty part is taken to cost
constexpr size_t kManyTexts = 100'000;

bool has_times(Chunk kind) { return (kind >= Chunk::Alias && kind <= Chunk::StageEvents) || kind == Chunk::Sample; }

bool write_all(int file, const void* data, size_t bytes) {
  for (auto* next = static_cast<const char*>(data); bytes > 0;) {
    ssize_t written = write(file, next, bytes);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    next += written;
    bytes -= written;
  }
  return true;
}

}  // namespace

// The random part of the name keeps the spool of a process that has called exec.
Spool::Spool(const std::string& folder, int64_t most_part_bytes)
    : path_(folder + "/" + std::to_string(getpid()) + "-XXXXXX" + kSuffix), most_part_bytes_(most_part_bytes) {
  int file = mkostemps(path_.data(), sizeof kSuffix - 1, O_CLOEXEC);
  if (file < 0 || !write_all(file, kMagic, sizeof kMagic)) give_up(errno);
  if (file >= 0) ::close(file);
  note(NoteKind::Process, getpid(), program_invocation_short_name);
  begin_part(now_ns(), true);
  flush();
}

void Spool::append(Chunk kind, const void* record, size_t bytes) {
  if (!open_) return;
  std::lock_guard lock(mutex_);
  auto& buffer = pending_[static_cast<size_t>(kind)];
  if (buffer.size() + bytes > kMostPendingBytes) return count_dropped(1);
  auto* first = static_cast<const char*>(record);
  buffer.insert(buffer.end(), first, first + bytes);
}

TextId Spool::intern(std::string_view text) {
  if (text.empty() || !open_) return 0;
  std::lock_guard lock(mutex_);
  if (auto known = text_ids_.find(text); known != text_ids_.end()) return known->second;
  const std::string& kept = texts_.emplace_back(text);
  auto& buffer = pending_[static_cast<size_t>(Chunk::Text)];
  buffer.insert(buffer.end(), kept.c_str(), kept.c_str() + kept.size() + 1);
  return text_ids_[kept] = texts_.size();
}

bool Spool::has_room_for(std::string_view text) {
  {
    std::lock_guard lock(mutex_);
    if (texts_.size() < kManyTexts || text_ids_.count(text)) return true;
  }
  if (!many_texts_noted_.exchange(true)) {
    note(NoteKind::Warning, 0,
         "between bursts, ranges with new names are left out, since the process has used 100,000 names; give "
         "each turn of a loop the same name");
  }
  return false;
}

void Spool::note(NoteKind kind, int64_t value, std::string_view text) {
  append(Note{now_ns(), value, kind, intern(text)});
}

void Spool::mark(const std::string& state) const {
  int file = open((path_ + "." + state).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) ::close(file);
}

void Spool::begin_idleness() {
  std::lock_guard lock(mutex_);
  if (!in_use_) mark(kIdle);
}

void Spool::note_first_use() {
  std::lock_guard lock(mutex_);
  int error = errno;
  unlink((path_ + "." + kIdle).c_str());
  errno = error;
  in_use_ = true;
}

void Spool::flush() {
  if (!open_) return;
  if (uint64_t dropped = dropped_.exchange(0)) note(NoteKind::Dropped, dropped);
  {
    std::lock_guard lock(mutex_);
    pending_.swap(writing_);
  }
  if (parts_.empty()) {
    write_chunks(path_, [](Chunk) { return true; });
  } else {
    lasting_bytes_ += write_chunks(path_, [](Chunk kind) { return !has_times(kind); });
    check_room();
    if (open_ && !parts_full_) parts_.back().bytes += write_chunks(parts_.back().path, has_times);
  }
  for (auto& buffer : writing_) buffer.clear();
}

// Returns the bytes of the records.
int64_t Spool::write_chunks(const std::string& path, bool (*chosen)(Chunk)) {
  // Opened each time: a host that closes all descriptors could hand our number to a file of its own.
  int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  bool written = file >= 0;
  int64_t bytes = 0;
  for (uint32_t kind = 0; written && kind < writing_.size(); kind++) {
    auto& buffer = writing_[kind];
    ChunkHeader header{static_cast<Chunk>(kind), static_cast<uint32_t>(buffer.size())};
    if (buffer.empty() || !chosen(header.kind)) continue;
    written = write_all(file, &header, sizeof header) && write_all(file, buffer.data(), buffer.size());
    bytes += sizeof header + buffer.size();
  }
  if (!written) give_up(errno);
  if (file >= 0) ::close(file);
  return bytes;
}

// The parts fill up when the recorder falls behind, or has been killed.
void Spool::check_room() {
  if (open_ && lasting_bytes_ >= most_part_bytes_) return give_up(EDQUOT);
  while (parts_.size() > 1 && access(parts_.front().path.c_str(), F_OK) != 0) parts_.pop_front();
  int64_t bytes = lasting_bytes_;
  for (const Part& part : parts_) bytes += kBlockBytes + part.bytes;
  if (bool full = bytes >= most_part_bytes_; full != parts_full_) {
    parts_full_ = full;
    note(NoteKind::PartsFull, full);
  }
}

void Spool::begin_part(int64_t time, bool urgent) {
  if (!most_part_bytes_ || !open_ || (!urgent && time < parts_.back().time + kPartNs)) return;
  // The recorder leaves the last two parts, so those must be empty for it to make room.
  if (parts_full_ && parts_.size() > 1 && !parts_.back().bytes && !parts_.end()[-2].bytes) return;
  Part part{path_ + ".part-" + std::to_string(time), time, 0};
  int file = open(part.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return give_up(errno);
  ::close(file);
  parts_.push_back(std::move(part));
}

void Spool::close() {
  flush();
  note(NoteKind::End);
  flush();
  open_ = false;
  mark("closed");
  std::lock_guard lock(mutex_);
  pending_ = {};
  writing_ = {};
}

void Spool::give_up(int error) {
  open_ = false;
  if (error == ENOENT) return;  // the recording is over, and this process has outlived it
  mark("errno-" + std::to_string(error));
  fprintf(stderr, "streamscope: %s: cannot be written (%s); point TMPDIR at a folder with room\n",
          path_.c_str(), strerror(error));
}

}  // namespace streamscope
