// Feeds the checker from the callbacks of the Sanitizer API, or else of CUPTI.
// Every runtime call arrives as the driver calls that it makes.
#include <array>

#include "driver_call.h"

namespace streamscope {
namespace {

Cupti cupti;
Footprints* footprints;
std::array<CallTraits, kMostFunctions> driver_traits;
std::array<std::once_flag, kMostFunctions> traits_found;

// No wait will be seen from here on, so a guard that stayed would report rightful uses.
void give_up(const CUpti_StateData& state) {
  Checker* checker = Checker::active();
  if (!checker) return;
  const char* message = state.notification.message;
  std::string text = std::string("CUPTI failed (") + (message ? message : "it gave no reason") +
                     "), so the rest of the process was not checked";
  checker->session.spool.note(NoteKind::Warning, 0, text);
  checker->update([](Ordering&, Watches& watches) { watches.finish(); });
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* argument) {
  if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
    return guarded([&] { give_up(*static_cast<const CUpti_StateData*>(argument)); });
  }
  if (in_checker || (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API)) return;
  const auto& data = *static_cast<const CUpti_CallbackData*>(argument);
  bool entering = data.callbackSite == CUPTI_API_ENTER;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
    runtime_depth = entering ? runtime_depth + 1 : std::max(runtime_depth - 1, 0);
    if (strstr(data.functionName, "Synchronize")) DriverCall::runtime_call = entering ? data.functionName : nullptr;
    return;
  }
  if (id >= kMostFunctions || driver_traits[id].check == Meaning::Nothing) return;
  thread_local DriverCall* call;
  bool outermost = entering ? driver_depth++ == 0 : driver_depth > 0 && --driver_depth == 0;
  if (!outermost) return;
  in_checker = true;
  guarded([&] {
    std::unique_ptr<DriverCall> ended(std::exchange(call, nullptr));
    Checker* checker = Checker::active();
    if (checker && data.context) checker->session.spool.end_idleness();
    if (checker && entering)
      (call = new DriverCall(*checker, footprints ? nullptr : &cupti, driver_traits[id]))->enter(data);
    if (checker && !entering && ended && status_of(data) == 0) ended->succeed(data);
  });
  in_checker = false;
}

void on_sanitizer_callback(void*, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* argument) {
  if (in_checker || !Checker::active()) return;
  bool of_driver = domain == SANITIZER_CB_DOMAIN_DRIVER_API;
  if (!of_driver && domain != SANITIZER_CB_DOMAIN_RUNTIME_API) {
    in_checker = true;
    guarded([&] { footprints->on_callback(domain, id, argument); });
    in_checker = false;
    return;
  }
  const auto& given = *static_cast<const Sanitizer_CallbackData*>(argument);
  // This API gives no list of its functions beforehand.
  if (of_driver && id < kMostFunctions)
    std::call_once(traits_found[id], [&] { driver_traits[id] = traits_of(given.functionName); });
  CUpti_CallbackData data = {};
  data.callbackSite = given.callbackSite == SANITIZER_API_ENTER ? CUPTI_API_ENTER : CUPTI_API_EXIT;
  data.functionName = given.functionName;
  data.functionParams = given.functionParams;
  data.functionReturnValue = const_cast<void*>(given.functionReturnValue);
  data.context = given.context;
  on_callback(nullptr, of_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id, &data);
}

void forget_earlier_use(Span span) {
  Checker* checker = Checker::started();
  checker->update(
      [&](Ordering&, Watches&) { checker->conflicts().forget(span), checker->dependencies().forget(span); });
}

void allow_for_unseen_work() {
  Checker* checker = Checker::started();
  checker->update_all([&](Ordering&, Watches&, Reliances& reliances) {
    reliances.lose_sight("a library launches kernels without the driver's public calls");
  });
}

bool attach_sanitizer(Session& session, void* driver, const char* path) {
  auto fail = [&](const std::string& cause) { return session.spool.note(kFootprintsNote, 0, cause), false; };
  Sanitizer sanitizer;
  Sanitizer_SubscriberHandle subscriber;
  if (!MarkTable::load(driver)) return fail("the driver lacks a function that footprints need");
  if (!sanitizer.load(dlopen(path, RTLD_NOW))) return fail(std::string(path) + " does not load");
  if (int error = sanitizer.subscribe(&subscriber, on_sanitizer_callback, nullptr)) {
    return fail("the Sanitizer API gave error " + std::to_string(error));
  }
  footprints = new Footprints(session, sanitizer, {forget_earlier_use, allow_for_unseen_work});
  Checker::start(session, footprints);
  session.spool.note(kFootprintsNote, 1);
  for (auto domain : {SANITIZER_CB_DOMAIN_DRIVER_API, SANITIZER_CB_DOMAIN_RUNTIME_API, SANITIZER_CB_DOMAIN_RESOURCE,
                      SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CB_DOMAIN_MEMSET,
                      SANITIZER_CB_DOMAIN_GRAPHS}) {
    if (sanitizer.enable_domain(1, subscriber, domain))
      session.spool.note(NoteKind::Warning, 0, "the Sanitizer API withholds some calls");
  }
  return true;
}

void attach(Session& session) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!driver || !DriverCall::load(driver)) {
    return session.spool.note(NoteKind::CuptiFailure, -1, "the driver lacks a function that check needs");
  }
  session.spool.mark("cuda");  // the process may die before its notes are flushed
  session.spool.begin_idleness();
  const char* path = getenv("STREAMSCOPE_NO_FOOTPRINTS") ? nullptr : getenv("STREAMSCOPE_SANITIZER_PATH");
  if (path && attach_sanitizer(session, driver, path)) return;
  CUpti_SubscriberHandle subscriber;
  if (!cupti.attach(session, &subscriber, on_callback, nullptr)) return;
  Checker::start(session, nullptr);
  cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  cupti.for_each_function(CUPTI_CB_DOMAIN_DRIVER_API, [&](auto id, const CallTraits& traits) {
    driver_traits[id] = traits;
    if (traits.check != Meaning::Nothing) cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  });
  cupti.for_each_function(CUPTI_CB_DOMAIN_RUNTIME_API, [&](auto id, const CallTraits&) {
    cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, id);
  });
}

}  // namespace

STREAMSCOPE_EXPORT int InitializeInjection() {
  guarded([] {
    if (Session* session = Session::active(); session && !Checker::active()) attach(*session);
  });
  return 1;
}

}  // namespace streamscope
