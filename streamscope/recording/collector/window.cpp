#include "window.h"

#include "support.h"

namespace streamscope {
namespace {

// Waiting for the GPU instead would spoil a graph capture that the program has under way.
constexpr int64_t kDrainNs = 2'000'000'000;

}  // namespace

Window::Window(const Bounds& bounds, Spool& spool) : bounds_(bounds), spool_(spool) {
  if (bounds.range.empty()) open_at(bounds.not_before);
}

void Window::open_at(int64_t time) {
  if (bounds_.duration) closes_ = time + bounds_.duration;
  opens_ = time;
}

void Window::on_range_begin(uint64_t range, std::string_view name, int64_t time) {
  if (opens_ != kNever || name != bounds_.range || time < bounds_.not_before) return;
  if (uint64_t none = 0; captured_.compare_exchange_strong(none, range)) open_at(time);
}

void Window::on_range_end(uint64_t range, int64_t time) {
  if (range == captured_ && !bounds_.duration) closes_ = time;
}

void Window::note_edges() {
  if (opens_ == 0) return;  // the whole run is recorded
  int64_t now = now_ns();
  if (!opening_noted_ && now >= opens_) {
    opening_noted_ = true;
    spool_.note(NoteKind::WindowOpened, opens_);
    spool_.mark("opened");
  }
  if (!closing_noted_ && now >= closes_) {
    closing_noted_ = true;
    spool_.note(NoteKind::WindowClosed, closes_);
  }
}

bool Window::is_drained() const { return now_ns() - kDrainNs >= closes_; }

}  // namespace streamscope
