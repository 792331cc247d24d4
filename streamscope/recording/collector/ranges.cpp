#include "ranges.h"

#include "session.h"

namespace streamscope {

uint64_t begin_range(std::string_view name, std::string_view domain) {
  static std::atomic<uint64_t> last_range{0};
  Session* session = Session::active();
  if (!session) return 0;
  Spool& spool = session->spool;
  RangeBegin begin{0, ++last_range, spool.intern(name), spool.intern(domain), session->thread_id(), 0};
  begin.time = now_ns();
  spool.append(begin);
  return begin.range;
}

void end_range(uint64_t range) {
  if (Session* session = running_session(); session && range) session->spool.append(RangeEnd{now_ns(), range});
}

}  // namespace streamscope
