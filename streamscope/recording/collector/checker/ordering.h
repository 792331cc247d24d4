#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>

namespace streamscope {

struct StreamRef {
  enum class Kind { Legacy, Blocking, NonBlocking };
  uint32_t context, id;
  Kind kind;

  uint64_t key() const { return uint64_t{context} << 32 | id; }
};

// A piece of work's place in its stream.
struct Ticket {
  uint64_t stream, number;
};

// The work that is certain to have ended by some point: for each stream, the latest.
class Finished {
 public:
  void add(Ticket ticket) { latest_[ticket.stream] = std::max(latest_[ticket.stream], ticket.number); }
  void add(const Finished& other) {
    for (auto [stream, number] : other.latest_) add({stream, number});
  }
  bool has(Ticket ticket) const {
    auto found = latest_.find(ticket.stream);
    return found != latest_.end() && found->second >= ticket.number;
  }
  uint64_t latest(uint64_t stream) const { return latest_.count(stream) ? latest_.at(stream) : 0; }
  void forget(uint64_t stream) { latest_.erase(stream); }
  auto begin() const { return latest_.begin(); }
  auto end() const { return latest_.end(); }

 private:
  std::unordered_map<uint64_t, uint64_t> latest_;
};

// The order that CUDA guarantees, as a vector clock per stream and event. How the race went in this
// run plays no part.
class Ordering {
 public:
  // Puts work on the stream, and gives what has ended once that work has.
  Finished& enqueue(StreamRef stream);
  // The same, for work whose own end matters.
  Ticket issue(StreamRef stream);
  Ticket record(const void* event, StreamRef stream);
  void record_context(const void* event, uint32_t context);
  void wait_in_context(uint32_t context, const void* event) { floors_[context].add(of_event(event)); }
  void wait(StreamRef stream, const void* event) { enqueue(stream).add(of_event(event)); }
  void forget(const void* event) { events_.erase(event); }

  Finished of_stream(StreamRef stream);
  Finished of_event(const void* event) const;
  Finished of_context(uint32_t context) const;
  Finished of_everything() const;
  void forget(StreamRef stream);

 private:
  struct Queue {
    StreamRef stream;
    Finished finished;
  };

  std::unordered_map<uint64_t, Queue> queues_;
  std::unordered_map<const void*, Finished> events_;
  std::unordered_map<uint32_t, Finished> floors_;  // what all later work of a context waits for
  uint64_t issued_ = 0;
};

}  // namespace streamscope
