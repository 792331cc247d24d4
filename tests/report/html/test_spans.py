"""js/spans.js against brute force, in the browser."""

import numpy as np

from tests.builders import TraceBuilder

QUERY = """async ([start, end, windows]) => {
    const { Spans } = await import("streamscope/spans.js");
    const spans = new Spans(new Float64Array(start), new Float64Array(end));
    return windows.map(([t0, t1]) => {
        const visits = [];
        spans.walk(t0, t1, (t1 - t0) / 20, (from, to) => visits.push([from, to, spans.heaviest(from, to)]));
        return { visits, integral: spans.integral(t0, t1) };
    });
}"""


def test_a_walk_meets_every_span_once_in_steps_that_follow_pixels(show):
    random = np.random.default_rng(0)
    edges = np.cumsum((random.pareto(1.2, 2000) * 3).astype(int))
    start, end = edges[::2], edges[1::2]
    windows = np.sort(random.choice(edges[-1], (30, 2), replace=False)).tolist()
    answers = show([TraceBuilder().build()]).page.evaluate(QUERY, [start.tolist(), end.tolist(), windows])
    for (t0, t1), answer in zip(windows, answers, strict=True):
        visits = answer["visits"]
        met = [index for first, last, _ in visits for index in range(first, last)]
        assert met == np.flatnonzero((end >= t0) & (start < t1)).tolist()
        assert len(visits) <= 2 * 20 + 2
        assert all((end - start)[best] == (end - start)[first:last].max() for first, last, best in visits)
        assert answer["integral"] == (end.clip(t0, t1) - start.clip(t0, t1)).sum()
