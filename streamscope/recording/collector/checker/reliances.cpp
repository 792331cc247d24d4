#include "reliances.h"

namespace streamscope {

constexpr char kHostFunctionPending[] = "a host function or callback is pending before the next wait that stays";

void Reliances::report(const Covers& covers, const std::string& cause, bool happened_here) {
  std::set<uint32_t> sites;
  for (Sync cover : covers) sites.insert(cover.site);
  if (reported_.insert(sites).second) needs_.push_back({covers, cause, happened_here});
}

template <class Relied>
void Reliances::rely_if(const std::string& cause, bool happened_here, Relied&& relied) {
  for (auto entry = open_.begin(); entry != open_.end();) {
    bool ends = relied(Ticket{entry->first.first, observed_[entry->first]});
    if (ends) report(entry->second, cause, happened_here);
    entry = ends ? open_.erase(entry) : std::next(entry);
  }
}

const char* Reliances::why_blind(const Finished& finished, uint32_t tid) {
  if (!blindness_.empty()) return blindness_.c_str();
  if (!unguarded_.empty() && !knows_footprints) return unguarded_.begin()->second;
  for (auto [stream, number] : finished) {
    auto functions = host_functions_.find(stream);
    if (functions == host_functions_.end()) continue;
    auto next = functions->second.upper_bound(observed_[{stream, tid}]);
    if (next != functions->second.end() && *next <= number) return "it waits for a host function or callback";
  }
  // Its thread is the driver's, which might not survive a guard.
  for (const auto& [stream, numbers] : host_functions_) {
    if (!ended_.has({stream, *numbers.rbegin()})) return kHostFunctionPending;
  }
  return nullptr;
}

void Reliances::after_sync(const Finished& finished, Sync sync) {
  if (const char* cause = why_blind(finished, sync.tid)) report({sync}, cause, false);
  ended_.add(finished);
  if (reported_.count({sync.site})) return after_wait_that_stays(finished, sync.tid);
  for (auto [stream, number] : finished) {
    Key key{stream, sync.tid};
    uint64_t& observed = observed_[key];
    if (number > observed) {
      observed = number;
      open_[key] = {sync};
    } else if (auto entry = open_.find(key); number == observed && entry != open_.end()) {
      Covers& covers = entry->second;
      auto same_site = [&](Sync cover) { return cover.site == sync.site; };
      if (std::none_of(covers.begin(), covers.end(), same_site)) covers.push_back(sync);
    }
  }
}

void Reliances::after_wait_that_stays(const Finished& finished, uint32_t tid) {
  ended_.add(finished);
  for (auto [stream, number] : finished) {
    uint64_t& observed = observed_[{stream, tid}];
    if (number < observed) continue;
    observed = number;
    open_.erase({stream, tid});
  }
}

void Reliances::rely_on_all(const std::string& cause, bool happened_here) {
  rely_if(cause, happened_here, [](Ticket) { return true; });
}

void Reliances::before_work(const Finished& earlier) {
  if (!any_open()) return;
  rely_if("it orders work on another stream", true, [&](Ticket ticket) { return !earlier.has(ticket); });
}

void Reliances::before_query(const Finished& asked) {
  rely_if("it decides the answer of a query", true, [&](Ticket ticket) { return asked.has({ticket.stream, 1}); });
}

void Reliances::add_host_function(Ticket ticket) {
  rely_on_all(kHostFunctionPending);
  host_functions_[ticket.stream].insert(ticket.number);
}

void Reliances::lose_sight(const std::string& cause) {
  rely_on_all(cause, false);
  if (blindness_.empty()) blindness_ = cause;
}

void Reliances::add_unguarded(uintptr_t address, const char* cause) { unguarded_[address] = cause; }

void Reliances::record(const void* event, const Finished& earlier) {
  timed_.erase(event);
  for (const auto& [key, covers] : open_) {
    if (!earlier.has({key.first, observed_[key]})) timed_[event].push_back(covers);
  }
}

void Reliances::read_time(const void* event) {
  const char* cause = "the host reads an event timer";
  rely_on_all(cause);
  if (auto found = timed_.extract(event)) {
    for (const Covers& covers : found.mapped()) report(covers, cause, true);
  }
}

bool Reliances::forget(Ticket last) {
  auto first = observed_.lower_bound({last.stream, 0}), end = observed_.upper_bound({last.stream, UINT32_MAX});
  auto settled = [&](const auto& entry) { return entry.second >= last.number && !open_.count(entry.first); };
  if (first == end || !std::all_of(first, end, settled)) return false;
  observed_.erase(first, end);
  host_functions_.erase(last.stream);
  ended_.forget(last.stream);
  return true;
}

}  // namespace streamscope
