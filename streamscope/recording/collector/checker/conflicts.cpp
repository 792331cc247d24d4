#include "conflicts.h"

#include <utility>

namespace streamscope {

constexpr size_t kMostSegments = 1 << 17, kMostForgotten = 256;
constexpr uint32_t kFirstNumber = 1u << 31;  // the outcomes have those below

void Conflicts::add(const IssuedRef& work, const Footprint& footprint, const Finished& earlier) {
  seen_[work->ticket.stream];
  auto ordered = [&](const Issued& other) {
    return other.ticket.stream == work->ticket.stream || earlier.has(other.ticket);
  };
  bool follows_all = true;
  for (const auto& conflict :
       shadow_.conflicts(footprint, [&](const Issued& other) { return !ordered(other) && matters(other); })) {
    follows_all &= judge(conflict, *work, true);
    if (conflict.stands_for_earlier) doubt_earlier_syncs(conflict, *work, earlier);
  }
  shadow_.add(footprint, work, ordered, follows_all);
  if (shadow_.size() > kMostSegments || streams_forgotten_ > kMostForgotten) {
    shadow_.thin(kMostSegments / 2, [&](const Issued& other) { return matters(other); });
    streams_forgotten_ = 0;
  }
}

void Conflicts::before_free(Span span, const Issued& call) {
  Footprint all_of_it{{{span, marks::kWrite, false}}};
  for (const auto& conflict : shadow_.conflicts(all_of_it, [&](const Issued& other) { return matters(other); })) {
    judge(conflict, call, false);
  }
  shadow_.clear(span);
}

void Conflicts::before_timer(const IssuedRef& record, const Issued& call) {
  if (matters(*record)) judge({record, marks::kWrite, marks::kRead, {}, true}, call, false);
}

void Conflicts::after_sync(const Finished& finished, Sync sync) {
  for (auto [stream, number] : finished) {
    auto& [known, latest] = seen_[stream].by_thread[sync.tid].by_site[sync.site];
    known = sync, latest = std::max(latest, number);
  }
}

void Conflicts::after_wait_that_stays(const Finished& finished, uint32_t tid) {
  for (auto [stream, number] : finished) {
    uint64_t& latest = seen_[stream].by_thread[tid].by_waits_that_stay;
    latest = std::max(latest, number);
  }
}

void Conflicts::after_hint(const Finished& finished) {
  for (auto [stream, number] : finished) seen_[stream].hinted = std::max(seen_[stream].hinted, number);
}

bool Conflicts::judge(const Shadow::Conflict& conflict, const Issued& second, bool may_race) {
  const Issued& first = *conflict.earlier;
  const Seen& seen = seen_.at(first.ticket.stream);
  // No syncs are listed for a thread that saw the end by a wait that stays.
  std::map<uint32_t, std::vector<Sync>> witnesses;
  for (const auto& [tid, own] : seen.by_thread) {
    if (own.by_waits_that_stay >= first.ticket.number) {
      witnesses[tid];
      continue;
    }
    for (const auto& [site, latest] : own.by_site) {
      if (latest.second >= first.ticket.number) witnesses[tid].push_back(latest.first);
    }
  }
  bool certain = conflict.certain && seen.hinted < first.ticket.number && !order_is_hidden_;
  if (witnesses.empty() && certain && may_race) report(conflict, second, true, {});
  // How threads order one another is not seen, so any of them may be the one that is relied on.
  bool one_thread = first.tid == second.tid && witnesses.count(first.tid);
  for (auto& [tid, covers] : witnesses) {
    if (!covers.empty() && (!one_thread || tid == first.tid)) report(conflict, second, certain, std::move(covers));
  }
  return !witnesses.empty() || seen.hinted >= first.ticket.number;
}

// Where no sync covers the work that is remembered, one may still cover the work that it stands for.
void Conflicts::doubt_earlier_syncs(const Shadow::Conflict& conflict, const Issued& second, const Finished& earlier) {
  Ticket ticket = conflict.earlier->ticket;
  for (const auto& [tid, own] : seen_.at(ticket.stream).by_thread) {
    uint64_t furthest = 0;
    for (const auto& [site, latest] : own.by_site) furthest = std::max(furthest, latest.second);
    if (furthest >= ticket.number || furthest <= own.by_waits_that_stay || earlier.has({ticket.stream, furthest}))
      continue;
    std::vector<Sync> covers;
    for (const auto& [site, latest] : own.by_site) {
      if (latest.second == furthest) covers.push_back(latest.first);
    }
    report(conflict, second, false, std::move(covers));
  }
}

void Conflicts::report(const Shadow::Conflict& conflict, const Issued& second, bool certain, std::vector<Sync> covers) {
  std::vector<uint32_t> sites;
  for (Sync cover : covers) sites.push_back(cover.site);
  if (sites.size() > 1 && std::any_of(sites.begin(), sites.end(), [&](uint32_t site) { return kept_.count(site); }))
    return;
  if (sites.size() == 1 && certain) kept_.insert(sites[0]);
  const Issued& first = *conflict.earlier;
  Likeness likeness{first.site,     first.name,      second.site, second.name,
                    conflict.first, conflict.second, certain,     std::move(sites)};
  Unordered fresh{uint32_t(kFirstNumber + reported_.size()),
                  0,
                  first,
                  second,
                  conflict.first,
                  conflict.second,
                  conflict.span,
                  certain,
                  std::move(covers)};
  Unordered& known = reported_.try_emplace(std::move(likeness), std::move(fresh)).first->second;
  known.count++;
  if (!(known.count & (known.count - 1))) fresh_.push_back(known);
}

std::vector<Unordered> Conflicts::take(bool all) {
  if (all) {
    for (const auto& [likeness, known] : reported_) {
      if (known.count & (known.count - 1)) fresh_.push_back(known);
    }
  }
  return std::exchange(fresh_, {});
}

}  // namespace streamscope
