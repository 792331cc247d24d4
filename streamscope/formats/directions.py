"""Whether less or more is better, as far as a metric's name, title or unit tells."""

import re
from functools import lru_cache

from streamscope.formats.quantities import nanoseconds_per
from streamscope.trace.facts import Better

_WORD_END = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_TIME = re.compile(r"(run|wall|cpu|gpu)?times?|timings?|duration|elapsed|latenc(y|ies)|ttft|tpot|zeit|dauer")
_SPEED = re.compile(
    r"(through|thru|good|t)put|bandwidth|bw|speed(up)?|framerate|[kmgtp]?flops|[kmgt]?[fqrti]ps"
    r"|[kmgt]?iops|[kmgt]ops|[kmgt]i?bps|[kmgt](l?ups|teps)|hashrate|rtfx"
)
# What is counted in rates that are written without "per", such as tok_s.
_SHORT_ITEM = re.compile(
    r"toks?|imgs?|its?|reqs?|[kmgt]?ops|[kmgtp]?flops?|[kmgt]i?b(it|yte)?s?|bytes|msgs?|pix|px"
    r"|[kmgt](h|hash|pix(el)?|px|vox(el)?|texel|tri|ray|cell|elem|point|pt|key|row|op|tok(en)?|sample|lup)s?"
)
_ITEM = re.compile(r"(token|image|frame|sample|item|request|event|iter(ation)?|row|example)s|queries")
_PLURAL = re.compile(r"[a-z]+[^isu\d]s|iter")
_LONG_PERIODS = ("h", "hr", "hour", "day")
_UNWANTED = re.compile(
    r"err(ors?)?|fail\w*|miss(es|ed)?|drop\w*|faults?|stalls?|retries|cost|usd|dollars"
    r"|m?allocs|allocations|switches|syscalls|interrupts|wakeups|evictions|timeouts|migrations|syncs"
)
_NO_TIME = re.compile(
    r"%|\b(count|calls|frames|bytes|size|util(i[sz]ation)?|usage|percent|pct|fraction|ratio|rate|score|loss"
    r"|acc(uracy)?|top ?[15]|precision|recall|f1|auc|psnr|ssim|vmaf|bleu|perplexity|ppl|quality|reward"
    r"|sps|[tqrw]pm|efficiency|occupancy|mfu|ipc|errors|hits|misses|power|watts|energy|joules|temperature|[kmg]?hz"
    r"|mem(ory)? (used|peak)|(peak|max) mem(ory)?)( (mean|avg|median|min|max|p?\d+))?$"
)


def _words(label: str) -> list[str]:
    label = _WORD_END.sub(" ", label).lower().replace("_", " ").replace("frame rate", "framerate")
    return re.findall(r"[^\W_]+|[/%]", re.sub("per(?=sec)", " per ", label))


def _is_items(word: str) -> bool:
    return any(kind.fullmatch(word) for kind in (_SHORT_ITEM, _ITEM, _SPEED))


def _is_second(word: str) -> bool:
    return nanoseconds_per(word) == 1e9


def _is_period(word: str) -> bool:
    return bool(nanoseconds_per(word)) or word in _LONG_PERIODS


def _is_time(word: str) -> bool:
    return bool(_TIME.fullmatch(word) or (nanoseconds_per(word) and word not in ("min", "h", "ps")))


@lru_cache(maxsize=4096)
def ratio_in(label: str) -> tuple[str, str] | None:
    """The two sides of a rate (tokens_per_sec, tok_s) or of a time per item (ms per token)."""
    words = _words(label)
    for above, word, below in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word not in ("per", "/") or not below or _TIME.fullmatch(above):
            continue
        is_counted = _is_items(above) or _PLURAL.fullmatch(above)
        ends_in_period = _is_second(words[-1]) or words[-1] in _LONG_PERIODS
        if is_counted and ends_in_period and not any(map(_is_time, words[:-1])):
            below = below if _is_period(below) else words[-1]  # tokens_per_gpu_sec
        if _is_period(below):
            # After a slash, the unit of a time is as likely: fit/ms.
            if word == "per" or _is_second(below) or is_counted or _is_time(above) or below == "day":
                return above, "s" if _is_second(below) else below
        elif _is_time(above) and not _is_time(words[-1]):
            return above, below
    if len(words) > 1 and _is_second(words[-1]) and not label.rstrip().endswith((")", "]")):
        *before, item, _ = words
        is_rate = _is_items(item) and (not before or not _ITEM.fullmatch(item))
        if (is_rate or any(map(_SPEED.fullmatch, words[-3:]))) and not any(map(_is_time, [*before, item])):
            return item, "s"
    return None


def is_unwanted(label: str) -> bool:
    """More errors a second are no gain."""
    return any(map(_UNWANTED.fullmatch, _words(label)))


@lru_cache(maxsize=4096)
def direction(label: str) -> Better | None:
    """None if the label does not tell, and "neither" if it tells only that this may be no time."""
    words = _words(label)
    if ratio := ratio_in(label):
        if _is_time(ratio[0]) and ratio[1] not in _LONG_PERIODS:  # ns/day is how fast a simulation runs
            return "neither" if _is_period(ratio[1]) else "lower"
        return "neither" if is_unwanted(label) else "higher"
    # load_images_s may be seconds, or images a second.
    ends_in_second = len(words) > 1 and _is_second(words[-1])
    is_doubtful = ends_in_second and (_PLURAL.fullmatch(words[-2]) or "rate" in words or "per" in words[1:])
    if is_doubtful and label[-1].isalpha() and not any(map(_is_time, words[:-1])):
        return "neither"
    if _NO_TIME.search(" ".join(words)) and not any(map(_SPEED.fullmatch, words)):
        return "neither"
    for word in reversed(words):
        if _is_time(word):
            return "lower"
        if _SPEED.fullmatch(word):
            return "higher"
    return "neither" if "per" in words[1:-1] else None
