#include "ordering.h"

namespace streamscope {

Finished& Ordering::enqueue(StreamRef stream) {
  using Kind = StreamRef::Kind;
  Finished& finished = queues_.try_emplace(stream.key(), Queue{stream, {}}).first->second.finished;
  if (stream.kind == Kind::NonBlocking) return finished;
  Kind waits_for = stream.kind == Kind::Legacy ? Kind::Blocking : Kind::Legacy;
  for (const auto& [key, other] : queues_) {
    if (other.stream.context == stream.context && other.stream.kind == waits_for) finished.add(other.finished);
  }
  return finished;
}

Ticket Ordering::enqueue_copy(StreamRef stream) {
  Ticket ticket{stream.key(), ++copies_};
  enqueue(stream).add(ticket);
  return ticket;
}

// A wait for the legacy stream takes in the blocking streams, as work on it would.
Finished Ordering::of_stream(StreamRef stream) {
  auto queue = queues_.find(stream.key());
  Finished finished = queue == queues_.end() ? Finished{} : queue->second.finished;
  if (stream.kind != StreamRef::Kind::Legacy) return finished;
  for (const auto& [key, other] : queues_) {
    if (other.stream.context == stream.context && other.stream.kind == StreamRef::Kind::Blocking) {
      finished.add(other.finished);
    }
  }
  return finished;
}

Finished Ordering::of_event(const void* event) const {
  auto found = events_.find(event);
  return found == events_.end() ? Finished{} : found->second;
}

Finished Ordering::of_context(uint32_t context) const {
  Finished finished;
  for (const auto& [key, queue] : queues_) {
    if (queue.stream.context == context) finished.add(queue.finished);
  }
  return finished;
}

void Ordering::clear() {
  if (!queues_.empty()) queues_.clear();
  if (!events_.empty()) events_.clear();
}

}  // namespace streamscope
