#include "ranges.h"

#include "session.h"

namespace streamscope {

uint64_t begin_range(std::string_view name, std::string_view domain) {
  static std::atomic<uint64_t> last_range{0};
  Session* session = Session::active();
  if (!session) return 0;
  session->spool.end_idleness();
  uint64_t range = ++last_range;
  int64_t time = now_ns();
  if (session->window.captures(range, name, time)) {
    session->tracer.await_attachment();
    session->window.open_at(time = now_ns());
  }
  Spool& spool = session->spool;
  if (!session->window.holds(time) && !(session->options.bounds.in_bursts() && spool.has_room_for(name))) return 0;
  RangeBegin begin{0, range, spool.intern(name), spool.intern(domain), session->thread_id(), 0};
  begin.time = now_ns();
  spool.append(begin);
  return begin.range;
}

void end_range(uint64_t range) {
  Session* session = running_session();
  if (!session || !range) return;
  RangeEnd end{now_ns(), range};
  session->spool.append(end);
  session->window.on_range_end(range, end.time);
}

}  // namespace streamscope
