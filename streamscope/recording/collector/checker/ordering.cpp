#include "ordering.h"

namespace streamscope {

Finished& Ordering::enqueue(StreamRef stream) {
  using Kind = StreamRef::Kind;
  Finished& finished = queues_.try_emplace(stream.key(), Queue{stream, {}}).first->second.finished;
  if (auto floor = floors_.find(stream.context); floor != floors_.end()) finished.add(floor->second);
  if (stream.kind == Kind::NonBlocking) return finished;
  Kind waits_for = stream.kind == Kind::Legacy ? Kind::Blocking : Kind::Legacy;
  for (const auto& [key, other] : queues_) {
    if (other.stream.context == stream.context && other.stream.kind == waits_for) finished.add(other.finished);
  }
  return finished;
}

Ticket Ordering::issue(StreamRef stream) {
  Ticket ticket{stream.key(), ++issued_};
  enqueue(stream).add(ticket);
  return ticket;
}

Ticket Ordering::record(const void* event, StreamRef stream) {
  Ticket ticket = issue(stream);
  events_[event] = queues_.at(stream.key()).finished;
  return ticket;
}

void Ordering::record_context(const void* event, uint32_t context) {
  StreamRef whole{context, UINT32_MAX, StreamRef::Kind::NonBlocking};
  enqueue(whole).add(of_context(context));
  record(event, whole);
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
  Finished finished = floors_.count(context) ? floors_.at(context) : Finished{};
  for (const auto& [key, queue] : queues_) {
    if (queue.stream.context == context) finished.add(queue.finished);
  }
  return finished;
}

Finished Ordering::of_everything() const {
  Finished finished;
  for (const auto& [key, queue] : queues_) finished.add({key, issued_});
  return finished;
}

void Ordering::forget(StreamRef stream) {
  queues_.erase(stream.key());
  for (auto& [key, queue] : queues_) queue.finished.forget(stream.key());
  for (auto& [event, finished] : events_) finished.forget(stream.key());
}

}  // namespace streamscope
