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
constexpr char kSuffix[] = ".spool";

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
Spool::Spool(const std::string& folder)
    : path_(folder + "/" + std::to_string(getpid()) + "-XXXXXX" + kSuffix) {
  int file = mkostemps(path_.data(), sizeof kSuffix - 1, O_CLOEXEC);
  if (file < 0 || !write_all(file, kMagic, sizeof kMagic)) give_up(errno);
  if (file >= 0) ::close(file);
  note(NoteKind::Process, getpid(), program_invocation_short_name);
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

void Spool::note(NoteKind kind, int64_t value, std::string_view text) {
  append(Note{now_ns(), value, kind, intern(text)});
}

void Spool::mark(const std::string& state) const {
  int file = open((path_ + "." + state).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) ::close(file);
}

void Spool::flush() {
  if (!open_) return;
  if (uint64_t dropped = dropped_.exchange(0)) note(NoteKind::Dropped, dropped);
  {
    std::lock_guard lock(mutex_);
    pending_.swap(writing_);
  }
  // Opened each time: a host that closes all descriptors could hand our number to a file of its own.
  int file = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  bool written = file >= 0;
  for (uint32_t kind = 0; kind < writing_.size(); kind++) {
    auto& buffer = writing_[kind];
    ChunkHeader header{static_cast<Chunk>(kind), static_cast<uint32_t>(buffer.size())};
    if (written && !buffer.empty()) {
      written = write_all(file, &header, sizeof header) && write_all(file, buffer.data(), buffer.size());
    }
    buffer.clear();
  }
  if (!written) give_up(errno);
  if (file >= 0) ::close(file);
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
