// The critical path of a run, lane by lane.
/** @import { Column, Dependencies } from "./packed.js" */
/** @import { Lane, Run } from "./run.js" */
import { Spans } from "./spans.js";

/** @typedef {{ start: number, end: number, id: number }} Step */

/**
 * A step lies in the lane of the slice that it leads to. It may begin before that slice, as host code does.
 * @param {Run} run @param {Dependencies} packed @param {(column: Column) => Float64Array} read
 */
export function placePath(run, packed, read) {
  const [starts, durations, ids] = [packed.pathStart, packed.pathDuration, packed.pathSlice].map(read);
  /** @type {Map<Lane, Step[]>} */
  const byLane = new Map();
  ids.forEach((id, i) => {
    const [lane, step] = [run.laneOf(id), { start: starts[i], end: starts[i] + durations[i], id }];
    if (!byLane.get(lane)?.push(step)) byLane.set(lane, [step]);
  });
  for (const [lane, steps] of byLane) {
    const within = steps
      .map(({ start, end, id }) => ({
        start: Math.max(start, run.start[id]),
        end: Math.min(end, run.end[id]),
        id,
      }))
      .filter(({ start, end }) => start < end);
    lane.path = { steps: slicesOf(steps).spans, slices: slicesOf(within) };
  }
  return byLane.size > 0;
}

/** @param {Step[]} steps */
function slicesOf(steps) {
  const start = Float64Array.from(steps, (step) => step.start);
  const end = Float64Array.from(steps, (step) => step.end);
  return { spans: new Spans(start, end), ids: Int32Array.from(steps, (step) => step.id) };
}
