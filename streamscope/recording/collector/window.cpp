#include "window.h"

#include <fcntl.h>
#include <unistd.h>

#include "support.h"

namespace streamscope {

Window::Window(const Bounds& bounds, Spool& spool) : bounds_(bounds), spool_(spool), last_look_(now_ns()) {
  if (bounds.every) opens_ = bounds.not_before;
  if (!bounds.in_bursts() && bounds.range.empty()) open_at(bounds.not_before);
}

std::pair<int64_t, int64_t> Window::current_or_next(int64_t time) const {
  int64_t opens = opens_, closes = closes_;
  if (bounds_.in_bursts() && opens != kNever) {
    if (time >= opens) opens = burst_before(time, opens);
    if (time >= opens + bounds_.duration) opens += bounds_.every;
    closes = opens + bounds_.duration;
  }
  return time < closes ? std::pair{opens, closes} : std::pair{kNever, kNever};
}

bool Window::may_hold(const Work& work) const {
  int64_t opens = opens_;
  if (opens == kNever) return false;
  if (work.end <= 0) return true;
  int64_t end = work.end + kGpuClockErrorNs;
  if (end < opens) return false;
  return !bounds_.in_bursts() || work.start < burst_before(end, opens) + bounds_.duration + bounds_.drain;
}

void Window::open_at(int64_t time) {
  if (bounds_.duration) closes_ = time + bounds_.duration;
  opens_ = time;
}

bool Window::captures(uint64_t range, std::string_view name, int64_t time) {
  if (opens_ != kNever || bounds_.range.empty() || name != bounds_.range || time < bounds_.not_before) return false;
  uint64_t none = 0;
  return captured_.compare_exchange_strong(none, range);
}

void Window::on_range_end(uint64_t range, int64_t time) {
  if (range == captured_ && !bounds_.duration) closes_ = time;
}

void Window::note_edges() {
  if (opens_ == 0 || bounds_.in_bursts()) return;  // the recorder knows them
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

bool Window::is_drained(int64_t now) const { return now - bounds_.longest_drain() >= closes_; }

bool Window::burst_has_drained(int64_t now) {
  int64_t opens = opens_, latest = now - bounds_.duration - bounds_.drain;
  if (latest < opens) return false;
  return burst_before(latest, opens) + bounds_.duration + bounds_.drain > std::exchange(last_look_, now);
}

// The file holds the time at which the burst opens. A signal would have to be one that the host does not use.
void Window::follow_request(const std::string& folder) {
  int file = bounds_.every ? -1 : open((folder + "/request").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  if (int64_t opens; read(file, &opens, sizeof opens) == sizeof opens && opens > 0 && opens != opens_) {
    opens_ = opens;
    spool_.note(NoteKind::WindowOpened, opens);  // its time tells whether we were late
  }
  close(file);
}

}  // namespace streamscope
